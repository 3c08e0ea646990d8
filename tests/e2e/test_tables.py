"""--table: a task for each row, with sizes of its own, and the table given back as a report."""

import csv
import json
import os
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest

from harness import (SOURCE, Cluster, Gate, Launcher, Site, mpi_program, need_root, script,
                     wait_until)
from harness.gpus import seeing_gpus

SHOW = ("printf", "[%s][%s]\\n", "%{name}", "%{T}")
PLAIN = "name,T\nsea ice,007\nrock,1e3\n"


def table(text: str) -> str:
    Path("cases.csv").write_text(text)
    return "cases.csv"


def read_report(path: str = "out.csv") -> list[dict[str, str]]:
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("saved", [
    PLAIN.replace(",", ";").encode(),
    PLAIN.replace(",", "\t").encode("utf-16"),
    PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    PLAIN.replace("\n", "\r").encode()[:-1],
    b'"name";"T"\n"sea ice";"007"\n"rock";"1e3"\n',
    b"Melting, second try\n\nname, T\nsea ice,007\n,\n\nrock,1e3\n , \n",
    b"name;;;\n;;;\nT;name;;\n007;sea ice;;\n1e3;rock\n",
    b"sep=|\r\nname|T\r\nsea ice|007\r\nrock|1e3\r\n",
    b",name,T\n0,sea ice,007\n1,rock,1e3\n",
])
def test_tables_as_people_save_them(standalone: Launcher, saved: bytes) -> None:
    job = standalone.run("--table", "-", *SHOW, input=saved).expect()
    assert job.lines == ["[rock][1e3]", "[sea ice][007]"] and job.stderr == ""


@pytest.mark.parametrize("saved, values", [
    ("x;T\na,b;1,5\nc;2,5\n", ["1,5", "2,5"]),
    ("Title\n\nT\n1,5\n2;5\n", ["1,5", "2;5"]),
    ('x,T\na,5" pipe\nb, 1 \nc,\nd,"x""\r\n\r\ny"\n', ['5" pipe', " 1 ", "", 'x"\n\ny']),
])
def test_values_stay_as_typed(standalone: Launcher, saved: str, values: list[str]) -> None:
    job = standalone.run("--table", "-", "--max-parallel", 1, "printf", "[%s]\\n", "%{T}",
                         input=saved.encode()).expect()
    assert job.stdout == "".join(f"[{value}]\n" for value in values)


@pytest.mark.parametrize("saved, message", [
    (b"name,T\na,1\nb\n", 'cases.csv:3: the row is too short: it has no value for the column "T"'),
    (b"name,T\na,1\nb,2,5\n", 'cases.csv:3: the header on line 1 names no column for "5"'),
    (b"name,T,name\na,1,b\n", 'cases.csv:1: the header has the column "name" twice'),
    (b"name,t\na,1\n", '%{T} is not a column of the table, which has "name", "t"'),
    (b'name,T\na,1\n"b,2\nc,3\n', "cases.csv:3: a value's closing quote is missing"),
    (b'name,T\n"a"x,1\n', "cases.csv:2: text follows a value's closing quote"),
    (b"name,T\na,1\nname,T\nb,2\n", "cases.csv:3: the row repeats the header"),
    (b"name,T\na,1\nb,\x002\n", "cases.csv:3: it has a NUL byte"),
    (b"name,T\ngr\xf6\xdfe,1\n", "cases.csv:2: it is not UTF-8"),
    (b"PK\x03\x04\x00", "save the sheet as CSV"),
    (b"1,2\n3,4\n", "no header above it"),
    (b"\n", "cases.csv has no header"),
    pytest.param(b"name,T\na," + b"1" * 70000, "cases.csv:2: a row has at most 64 KiB", id="long"),
])
def test_a_bad_table_starts_no_task(standalone: Launcher, saved: bytes, message: str) -> None:
    Path("cases.csv").write_bytes(saved)
    job = standalone.run("--table", "cases.csv", *SHOW).expect(125)
    assert message in job.stderr and job.stdout == ""


def test_a_value_is_not_taken_for_a_columns_name(standalone: Launcher) -> None:
    job = standalone.run("--table", table("name,N,restart\na,4,n\nb,8,y\n"), "echo", "%{n}")
    assert "%{n} is not a column of the table" in job.expect(125).stderr
    table("Study,March,\nRuns,2,\nname,n,2030\na,4,1\n")
    assert standalone.run("--table", "cases.csv", "echo", "%{n}").expect().lines == ["4"]


def test_a_table_is_read_alike_when_no_column_is_named(standalone: Launcher) -> None:
    job = standalone.run("--table", table("Title\nname;T\na;1,5\nb;2,5\n"), "echo", "%{item}")
    assert job.expect().lines == ["a", "b"]
    job = standalone.run("--table", table("name,T\na;1,2\nb;3\n"), "echo", "%{item}")
    assert "cases.csv:3: the row is too short" in job.expect(125).stderr


def test_a_value_is_never_read_as_a_placeholder(launcher: Launcher) -> None:
    values = ["%{T_{max}}", "%{item}", "%%{task}", "%{rank}", "%t%%", "$(touch x); '", "50%"]
    with open("cases.csv", "w", newline="") as file:
        csv.writer(file).writerows([["größe (m)", "T_{max}"], *[[value, "b"] for value in values]])
    show = str(script(Path("show").resolve(), 'printf "%s\\n" "$*|$RANKD_ITEM|$OWN"'))
    words = ["%{größe (m)}", "%{größe (m)}{item}", "%{T_{max}}%{task}", "%%{T_{max}}"]
    Path("programs").write_text(f"0 {show} " + " ".join(f'"{word}"' for word in words))
    for command in [show, *words], ["--expand", show, *words], ["--multi-prog", "programs"]:
        job = launcher.run("--table", "cases.csv", "-x", "OWN=%{größe (m)}", *command).expect()
        assert job.lines == sorted(f"{value} {value}{{item}} b{task} %{{T_{{max}}}}|{value}|{value}"
                                   for task, value in enumerate(values))
    assert not Path("x").exists()


def test_a_column_hides_a_placeholder_of_its_name(standalone: Launcher) -> None:
    table("size,task,item\n10,fit,x\n")
    job = standalone.run("--table", "cases.csv", "sh", "-c",
                         "echo %{size} %{task} %{item} $RANKD_TASK $RANKD_ITEM").expect()
    assert job.stdout == "10 fit x 0 x\n"
    assert standalone.run("--table", "cases.csv", "--expand", "echo", "%{task}.%{rank+1}",
                          ).expect().stdout == "fit.1\n"
    job = standalone.run("--table", "cases.csv", "--expand", "echo", "%{size}").expect(125)
    assert "%{size} is both a column and a rank's placeholder" in job.stderr
    table("name,task\nitem,task\n5%,task\n")
    standalone.run("--table", "cases.csv", "--output-dir", "logs", "echo", "%{item}").expect()
    assert [Path(f"logs/{task}/rank.0.out").read_text() for task in (0, 1)] == ["item\n", "5%\n"]
    job = standalone.run("--table", "cases.csv", "--expand", "echo", "%{name}%{rank}").expect(125)
    assert "cases.csv:3: a value that ends in %" in job.stderr and job.stdout == ""


def test_each_task_has_the_sizes_of_its_row(cluster: Cluster) -> None:
    table("name,ranks,cores\na,1,4\nb,3,1\nc,4,2\n")
    sizes = ("--table", "cases.csv", "-n", "%{ranks}", "--cpus-per-rank", "%{cores}")
    job = cluster.run(*sizes, mpi_program(), "init", "world", "finalize").expect()
    assert sorted(line.split()[1] for line in job.lines) == [
        f"size={size}" for size in (1, 3, 4) for _ in range(size)]
    show = ("sh", "-c", "echo %{name}$0 ${OMP_NUM_THREADS:-1}")
    job = cluster.run(*sizes, *show, "", ":", "--cpus-per-rank", 1, *show, "-own", ":", *show,
                      "-same").expect()
    assert job.lines == ["a 4", "a-own 1", "a-same 4", *["b 1"] * 3, "b-own 1", "b-same 1",
                         *["c 2"] * 4, "c-own 1", "c-same 2"]


def test_each_task_has_the_gpus_of_its_row(standalone: Launcher) -> None:
    need_root("to imitate GPUs")
    command = ("--gpus-per-rank", "%{item}", "sh", "-c", "echo %{item} $CUDA_VISIBLE_DEVICES")
    job = standalone.run("--array", "4,0", *command, prefix=seeing_gpus()).expect()
    assert job.lines == ["0", "4 0,1,2,3"]
    job = standalone.run("--array", "1,5", *command, prefix=seeing_gpus()).expect(125)
    assert "task 1 (5) cannot run with --gpus-per-rank 5" in job.stderr and job.stdout == ""


def test_each_task_has_the_time_of_its_row(standalone: Launcher) -> None:
    job = standalone.run("--table", table("limit,sleep\n0.2,600\n10m,0.4\n"), "--timeout",
                         "%{limit}", "sleep", "%{sleep}").expect(124)
    assert [task["exit_code"] for task in job.report["tasks"]] == [124, 0]


@pytest.mark.parametrize("option, value, message", [
    ("-n", "999", "task 1 (b) cannot run with -n 999: 999 ranks do not fit"),
    ("--cpus-per-rank", "999", "task 1 (b) cannot run with --cpus-per-rank 999"),
    ("-n", "2.0", 'cases.csv:3: -n %{x}: "2.0"'),
    ("--timeout", "", "cases.csv:3: --timeout %{x}: the value is empty"),
])
def test_a_task_that_cannot_run_is_refused_at_the_start(launcher: Launcher, option: str, value: str,
                                                        message: str) -> None:
    job = launcher.run("--table", table(f"name,x\na,1\nb,{value}\n"), option, "%{x}", "--task-dir",
                       "runs", "echo", "started").expect(125)
    assert message in job.stderr and job.stdout == "" and not Path("runs").exists()


@pytest.mark.parametrize("options", [[], ["--if-busy", "share"]])
def test_small_tasks_pass_a_large_one_but_do_not_starve_it(launcher: Launcher, site: Site,
                                                           options: list[str]) -> None:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    half, whole = (8, 16) if isinstance(launcher, Cluster) else (1, 2)
    earlier, passing = site.gate(), site.gate()
    rows = [(half, earlier), (whole, "true"), *[(half, "true")] * 3, (half, passing),
            *[(half, "true")] * 3]
    table("ranks,program\n" + "".join(f"{ranks},{program}\n" for ranks, program in rows))
    job = launcher.start("--table", "cases.csv", "-n", "%{ranks}", "--use-hwthread-cpus", *options,
                         "--journal", "done", "%{program}",
                         prefix=("taskset", "-c", f"{cpus[0]},{cpus[1]}"))
    passing.wait_for(half)
    # Now only a task that has passed is in the large one's way, so no other may take these cores.
    earlier.open()
    wait_until(lambda: "\ntask 0 " in Path("done").read_text(), "the first task to end")
    passing.open()
    starts = [task["start_time"] for task in job.finish().expect().report["tasks"]]
    assert sorted(range(9), key=starts.__getitem__) == [0, 2, 3, 4, 5, 1, 6, 7, 8]


def test_counted_slots_limit_the_tasks_of_a_host(cluster: Cluster, gate: Gate) -> None:
    hosts = ("--array", "1-9", "--host", "n1:1,n2:3")
    assert "4 fit at once" in cluster.run(*hosts, "--dry-run", "true").expect().stdout
    assert "16 fit at once" in cluster.run("--array", 1, "--host", "n1,n2", "--dry-run",
                                           "true").expect().stdout
    job = cluster.start(*hosts, gate, "sleep", 0.1)
    gate.wait_for(4)
    gate.open()
    tasks = job.finish().expect().report["tasks"]
    for host, slots in ("n1", 1), ("n2", 3):
        times = [(task["start_time"], task["end_time"]) for task in tasks if task["hosts"] == host]
        assert max(sum(start <= moment < end for start, end in times)
                   for moment, _ in times) == slots


def test_counted_slots_outlast_a_drained_host(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("--array", "1-6", "--host", "n1:1,n2:1", gate, "sleep", 0.05)
    gate.wait_for(2)
    cluster.ctl("drain", "n2").expect()
    try:
        gate.open()
        tasks = job.finish().expect().report["tasks"]
    finally:
        cluster.ctl("resume", "n2").expect()
    assert [(task["hosts"], task["attempts"]) for task in tasks[2:]] == [("n1", 1)] * 4


def test_the_report_gives_the_table_back(launcher: Launcher) -> None:
    table('name;state;code\n"a, ""b""";solid;0\nc;liquid;3\n')
    work = ("sh", "-c", "head -c 20M /dev/zero | cksum; exit %{code}")
    command = ("--table", "cases.csv", "--retries", 1, "--journal", "done", "--report", "out.csv")
    launcher.run(*command, *work, report=False).expect(3)
    good, bad = read_report()
    assert list(good) == ["name", "state", "code", "task", "rankrun_state", "exit_code", "attempts",
                          "hosts", "start_time", "end_time", "seconds", "cpu_seconds",
                          "peak_memory_bytes"]
    assert list(good.values())[:7] == ['a, "b"', "solid", "0", "0", "succeeded", "0", "1"]
    assert list(bad.values())[:7] == ["c", "liquid", "3", "1", "failed", "3", "2"]
    assert good["hosts"] and good["start_time"] < good["end_time"]
    assert all(float(good[name]) > 0 for name in ("seconds", "cpu_seconds", "peak_memory_bytes"))
    launcher.run(*command, *work, report=False).expect(3)
    assert read_report()[0] == good and read_report()[1] != bad


def test_no_cell_of_a_report_is_a_formula(standalone: Launcher) -> None:
    cells = {"=1+1": "'=1+1", "+A1": "'+A1", "-2+3": "'-2+3", "@SUM(A1)": "'@SUM(A1)",
             " =1": "' =1", "\t=1": "'\t'=1", "a;=1": "a;'=1", "a\n=1": "a\n'=1", "＝1": "'＝1",
             "-5": "-5", "-1,5": "-1,5", "+2.5e-3": "+2.5e-3", "a=b": "a=b"}
    with open("cases.csv", "w", newline="") as file:
        csv.writer(file).writerows([["n", "=x"], *[[1, cell] for cell in cells]])
    standalone.run("--table", "cases.csv", "--report", "out.csv", "true", report=False).expect()
    assert [row["'=x"] for row in read_report()] == list(cells.values())
    standalone.run("--each", "-", "--report", "out.csv", "true", input=b"=1\nb\n",
                   report=False).expect()
    assert [row["item"] for row in read_report()] == ["'=1", "b"]


@pytest.mark.parametrize("options, message", [
    (["--table", "cases.csv"], "--report would overwrite cases.csv"),
    (["--table", "cases.csv", "--no-such-option"], "--no-such-option"),
    ([], "a CSV report lists the tasks of a sweep"),
])
def test_a_refusal_leaves_a_csv_file_alone(standalone: Launcher, options: list[str],
                                           message: str) -> None:
    job = standalone.run("--report", "./" + table(PLAIN), *options, "true", report=False)
    assert message in job.expect(125).stderr and Path("cases.csv").read_text() == PLAIN


def test_a_sweep_that_runs_no_task_keeps_the_last_runs_figures(launcher: Launcher) -> None:
    command = ("--table", table(PLAIN), "--report", "out.csv")
    launcher.run(*command, "--dry-run", "true", report=False).expect()
    assert {row["state"] for row in read_report()} == {"not-run"}
    launcher.run(*command, "true", report=False).expect()
    figures = read_report()
    assert {row["state"] for row in figures} == {"succeeded"}
    launcher.run(*command, "--cpus-per-rank", 5000, "true", report=False).expect(125)
    assert read_report() == figures
    job = launcher.run(*command, "--dry-run", "true", report=False).expect()
    assert read_report() == figures and "out.csv exists" in job.stderr


def test_a_sweep_that_is_stopped_while_it_waits_keeps_the_old_report(cluster: Cluster,
                                                                     gate: Gate) -> None:
    holder = cluster.start("--host", "n1:8", "-n", 8, gate)
    gate.wait_for(8)
    Path("out.csv").write_text(PLAIN)
    job = cluster.start("--array", 1, "--host", "n1", "--report", "out.csv", "true", report=False)
    wait_until(lambda: "waiting" in cluster.ctl("jobs").stdout, "the task waits")
    job.signal(signal.SIGTERM)
    job.finish().expect(128 + signal.SIGTERM)
    assert Path("out.csv").read_text() == PLAIN
    gate.open()
    holder.finish().expect()


def test_rows_in_reports_follow_the_schemas(standalone: Launcher) -> None:
    command = ("--table", table(PLAIN), "--task-dir", "runs/%{name}", "true")
    report = standalone.run(*command).expect().report
    jsonschema.validate(report, json.loads((SOURCE / "docs/schema/report.schema.json").read_text()))
    task = report["tasks"][1]
    assert task["columns"] == [{"name": "name", "value": "rock"}, {"name": "T", "value": "1e3"}]
    assert task["directory"] == "runs/rock" and task["peak_memory_bytes"] > 0
    standalone.run("--report", "out.xml", *command, report=False).expect()
    subprocess.run(["xmllint", "--noout", "--schema", SOURCE / "docs/schema/report.xsd", "out.xml"],
                   check=True)
    assert '<column name="T" value="1e3"' in Path("out.xml").read_text()
