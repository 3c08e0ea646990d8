"""--each and --array: a job for each item."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (SOURCE, Cluster, Gate, Launcher, Site, Terminal, mpi_program, script,
                     wait_until)
from harness.bare_hosts import BareHosts
from harness.launcher import Finished
from harness.sanitizers import SANITIZER

ODD_ITEMS = ["plain", "b c", "$(touch x);", "# no comment", "50%{rank}%", "'\"\\", "größe"]


def tasks(job: Finished, field: str) -> list[object]:
    return [task.get(field) for task in job.report["tasks"]]


def most_at_once(job: Finished) -> int:
    spans = list(zip(tasks(job, "start_time"), tasks(job, "end_time")))
    return max(sum(str(start) <= str(moment) < str(end) for start, end in spans)
               for moment, _ in spans)


def test_each_item_stays_one_argument(launcher: Launcher) -> None:
    Path("cases").write_text("\n".join(ODD_ITEMS) + "\n\n  \n")
    show = script(Path("show").resolve(), 'printf "%s\\n" "$RANKD_TASK|$#|$1|$2|$RANKD_ITEM|$OWN"')
    for options in (), ("--expand",):
        job = launcher.run("--each", "cases", *options, "-x", "OWN=<%{item}>", show, "%{item}",
                           "%{task}%%{item}").expect()
        assert job.lines == [f"{task}|2|{item}|{task}%{{item}}|{item}|<{item}>"
                             for task, item in enumerate(ODD_ITEMS)]
        assert job.stderr == "" and tasks(job, "item") == ODD_ITEMS
    assert not Path("x").exists()


@pytest.mark.parametrize("saved", [
    b"a\r\nb c\r\n", b"\xef\xbb\xbfa \nb c", b"a\rb c\r", "a\r\nb c\r\n".encode("utf-16")])
def test_items_as_people_save_them(standalone: Launcher, saved: bytes) -> None:
    job = standalone.run("--each", "-", "echo", "[%{item}]", input=saved).expect()
    assert job.lines == ["[a]", "[b c]"]


def test_each_task_is_an_mpi_world_on_cores_of_its_own(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("--array", "1-3,10-50:20", "-n", 4, "--tag-output", gate, mpi_program(),
                        "init", "world", "finalize")
    gate.wait_for(16)
    wait_until(lambda: len(cluster.jobs("--active")) == 5, "the fifth task to wait")
    places = [(rank["host"], rank["cpus"]) for running in cluster.jobs("--state", "running")
              for rank in cluster.show(running["job"])["ranks"]]
    assert len(set(places)) == 16
    gate.open()
    ended = job.finish().expect()
    assert ended.lines == [f"[{task},{rank}]<stdout>:rank={rank} size=4 sum=6 shared=4 app=0"
                           for task in range(6) for rank in range(4)]
    assert tasks(ended, "item") == ["1", "2", "3", "10", "30", "50"]
    assert tasks(ended, "start_time") == sorted(map(str, tasks(ended, "start_time")))


@pytest.mark.parametrize("options", [[], ["--bind-to", "none"], ["--dialect", "mpich"],
                                     ["--if-busy", "share"], ["--if-busy", "fail"]])
def test_no_more_tasks_run_than_there_are_cores(standalone: Launcher, options: list[str]) -> None:
    cpus = sorted(os.sched_getaffinity(0))[:1]
    job = standalone.run("--array", "1-5", *options, "sleep", 0.05,
                         prefix=("taskset", "-c", *cpus)).expect()
    assert most_at_once(job) == 1 and job.stderr == ""


@pytest.mark.parametrize("options", [[], ["--bind-to", "none"], ["--dialect", "mpich"]])
def test_unbound_tasks_run_side_by_side_too(cluster: Cluster, gate: Gate,
                                            options: list[str]) -> None:
    job = cluster.start("--array", "1-20", *options, gate)
    gate.wait_for(16)
    gate.open()
    assert most_at_once(job.finish().expect()) == 16


def test_an_unbound_task_shares_only_its_own_cores(cluster: Cluster) -> None:
    job = cluster.run("--array", 1, "-n", 2, "--bind-to", "none", "sh", "-c", "echo $RANKD_CPUS",
                      env={"OMP_NUM_THREADS": "1"}).expect()
    pair = cluster.run("-n", 1, "--cpus-per-rank", 2, "sh", "-c", "echo $RANKD_CPUS").expect()
    assert job.lines == pair.lines * 2


def test_max_parallel_and_a_time_limit_for_each(cluster: Cluster) -> None:
    job = cluster.run("--each", "-", "--max-parallel", 2, "--timeout", 1, "sleep", "%{item}",
                      input=b"0.1\n600\n0.1\n0.1\n").expect(124)
    assert tasks(job, "exit_code") == [0, 124, 0, 0] and most_at_once(job) == 2
    assert "task 1 (600): the job reached its time limit of 1 s" in job.stderr


@pytest.mark.parametrize("policy, code", [
    ("lowest-rank", 2), ("highest-rank", 1), ("max", 4), ("or", 7), ("ignore", 0)])
def test_the_exit_code_is_over_the_tasks(launcher: Launcher, policy: str, code: int) -> None:
    job = launcher.run("--array", "0,2,4,1,0", "--exit-code", policy, "sh", "-c",
                       "exit $RANKD_ITEM").expect(code)
    assert tasks(job, "exit_code") == [0, 2, 4, 1, 0]
    assert job.stderr.endswith("rankrun: 2 of 5 tasks succeeded, 3 failed\n" + "".join(
        f"rankrun: failed: task {task} ({item}), with code {item}\n"
        for task, item in ((1, 2), (2, 4), (3, 1))))


def test_retries_and_their_logs(launcher: Launcher) -> None:
    job = launcher.run("--array", "0,2,5", "--retries", 2, "--output-dir", "logs", "sh", "-c",
                       "echo $RANKD_ATTEMPT; [ $RANKD_ATTEMPT = $RANKD_ITEM ]").expect(1)
    assert tasks(job, "attempts") == [1, 3, 3] and tasks(job, "exit_code") == [0, 0, 1]
    assert Path("logs/1/rank.0.out").read_text() == "0\n1\n2\n"


def test_an_array_keeps_its_zeros(standalone: Launcher) -> None:
    job = standalone.run("--array", "008-010,0,7-10:3,01", "true").expect()
    assert tasks(job, "item") == ["008", "009", "010", "0", "7", "10", "01"]


def test_only_two_placeholders_are_known_without_expand(standalone: Launcher) -> None:
    for words in ("echo", "%{itme}"), ("-x", "A=%{rank}", "true"), ("-wdir", "%{ item }", "true"):
        assert "is neither %{item} nor %{task}" in standalone.run("--array", 1,
                                                                  *words).expect(125).stderr
    job = standalone.run("--array", 1, "echo", "%%{http_code}", "${x%{*}", env={"PS1": "%{a}"})
    assert job.expect().stdout == "%{http_code} ${x%{*}\n"


@pytest.mark.parametrize("items, logs, message", [
    ("a\nb\na", "logs/%{item}", "task 0 (a) and task 2 (a) would share the output folder logs/a"),
    ("a/b\na//b/", "logs/%{item}", "would share"),
    ("x\n11\n" + 9 * "y\n" + "1", "%{task}%{item}", "would share"),
    ("../a", "logs/%{item}", "task 0 (../a) would lead out"),
    ("/a", "%{item}/logs", "would lead out"),
    ("../0", "logs/%{task}/%{item}", "would lead out")])
def test_no_item_takes_anothers_output_folder(standalone: Launcher, items: str, logs: str,
                                              message: str) -> None:
    job = standalone.run("--each", "-", "--output-dir", logs, "true", input=items.encode())
    assert message in job.expect(125).stderr and os.listdir() == []


def test_an_earlier_runs_logs_are_kept(launcher: Launcher) -> None:
    for word in "first", "second", "third":
        launcher.run("--array", 7, "--output-dir", "%%{task}", "echo", word).expect()
    logs = {path.name: path.read_text() for path in Path("%{task}/0").iterdir()}
    assert logs == {"rank.0.out.1": "first\n", "rank.0.out.2": "second\n", "rank.0.out": "third\n",
                    "rank.0.err": ""}


def test_a_task_is_told_of_like_a_job_when_it_starts_slowly(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("--array", 1, "-n", 1, mpi_program(), "init", "finalize", ":",
                        "-n", 1, gate, mpi_program(), "init", "finalize")
    job.wait_for_stderr("rankrun: task 0: waiting for rank 1 on n1 to reach MPI_Init")
    gate.open()
    job.finish().expect()


def test_fail_fast_stops_the_others(cluster: Cluster) -> None:
    job = cluster.run("--array", "1-100", "--max-parallel", 3, "--fail-fast", "sh", "-c",
                      "[ $RANKD_TASK = 2 ] && exit 9; exec sleep 600").expect(9)
    assert tasks(job, "state") == ["stopped", "stopped", "failed"] + 97 * ["not-run"]


def test_lines_of_two_tasks_never_mix(cluster: Cluster) -> None:
    job = cluster.run("--array", "1-8", "sh", "-c",
                      "printf $RANKD_ITEM; sleep 0.2; echo $RANKD_ITEM; printf end").expect()
    assert job.lines == [f"{item}{item}" for item in range(1, 9)] + 8 * ["end"]


def test_ctrl_c_stops_it_and_says_how_to_resume(cluster: Cluster, gate: Gate) -> None:
    terminal = Terminal(cluster, "rankrun --array 1-6 --max-parallel 2 --journal done sh -c "
                        f"'[ $RANKD_ITEM -gt 2 ] && exec {gate}; [ $RANKD_ITEM = 1 ]'")
    terminal.wait_for("2 of 6 done, 2 running, 1 failed, about ")
    terminal.type("\x03")
    terminal.wait_for("1 of 6 tasks succeeded, 1 failed, 4 did not finish")
    terminal.wait_for("to resume, run the same command again")
    terminal.finish().expect(130)
    assert len(Path("done").read_text().split("\ntask ")) == 3


def test_a_reader_that_goes_or_stalls(standalone: Launcher) -> None:
    gone = standalone.shell("set -o pipefail; rankrun --array 1-1000 --journal done yes | head -1")
    assert gone.expect(141).stdout == "y\n" and "task" not in Path("done").read_text()
    stalled = standalone.start("--array", "1-1000", "--grace", 0.1, "yes", stdout=subprocess.PIPE)
    assert stalled.process.stdout and stalled.process.stdout.read(1)
    stalled.signal(signal.SIGTERM)
    stalled.finish().expect(143)


def test_a_retry_keeps_away_from_a_lost_node(site: Site, gate: Gate) -> None:
    cluster = site.cluster(2, "--silence-limit", 2, topology="core:1 pu:1")
    job = cluster.start("--array", "0-5", "--retries", 1, "--host", "n1,n2", gate, "printenv",
                        "RANKD_HOST")
    gate.wait_for(2)
    [shepherd] = cluster.shepherds("n1")
    cluster.kill("n1")
    os.kill(shepherd.pid, signal.SIGKILL)
    cluster.up()
    job.wait_for_stderr("was lost")
    gate.open()
    ended = job.finish().expect()
    assert tasks(ended, "attempts") == [2, 1, 1, 1, 1, 1] and tasks(ended, "hosts")[0] == "n2"


def test_a_sweep_goes_on_without_a_node_that_is_down(site: Site, gate: Gate) -> None:
    cluster = site.cluster(2, "--silence-limit", 2, topology="core:1 pu:1")
    job = cluster.start("--array", "0-5", "--host", "n1,n2", gate)
    gate.wait_for(2)
    [shepherd] = cluster.shepherds("n2")
    cluster.kill("n2")
    os.kill(shepherd.pid, signal.SIGKILL)
    job.wait_for_stderr("was lost")
    gate.open()
    assert tasks(job.finish().expect(), "hosts") == 6 * ["n1"]
    cluster.up()


@pytest.mark.parametrize("end", ["abort=3", "signal=11", "exit=3"])
def test_a_tasks_own_failure_gets_no_retry_unasked(launcher: Launcher, steps: Path,
                                                   end: str) -> None:
    job = launcher.run("--array", 1, "-n", 2, "--oversubscribe", "sh", "-c",
                       f"{steps} init 0@{end} pause; [ {end} != abort=3 ] || sleep 600")
    assert job.code != 0 and tasks(job, "attempts") == [1]


def test_a_task_that_its_host_signals_runs_again(launcher: Launcher) -> None:
    # As at a shutdown, the shepherd and the rank both get it.
    job = launcher.run("--array", 1, "sh", "-c",
                       "[ $RANKD_ATTEMPT = 0 ] || exit 0; kill -TERM $PPID; sleep 0.5").expect()
    assert tasks(job, "attempts") == [2]
    assert "it was sent SIGTERM, so it may not have finished; running it again" in job.stderr


def test_a_short_time_limit_does_not_make_an_outage_final(site: Site) -> None:
    cluster = site.cluster(1, topology="core:2 pu:1")
    job = cluster.start("--array", "1-40", "--timeout", 2, "--grace", 0, "sh", "-c",
                        "echo $RANKD_ITEM >>ran; echo started; sleep 0.02")
    job.wait_for_stdout("started", 3)
    cluster.kill("controller")
    # By this message, the time limits of the running tasks have passed.
    job.wait_for_stderr("still trying")
    cluster.up()
    ended = job.finish().expect()
    assert sorted(map(int, Path("ran").read_text().split())) == list(range(1, 41))
    assert ended.stderr.count("still trying") == ended.stderr.count("the cluster is back") == 1


def test_a_host_that_is_cut_off_costs_only_its_tasks(site: Site) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        job = hosts.start("--rsh", "rsh", "--host", "n1:1,n2:1", "--array", "1-30", "--timeout", 1,
                          "--grace", 0, "sh", "-c", "echo $RANKD_HOST; sleep 0.1")
        job.wait_for_stdout("n2", 2)
        hosts.shell("ip link set v2 nomaster").expect()
        ended = job.finish(90).expect()
        assert tasks(ended, "state") == 30 * ["succeeded"] and tasks(ended, "hosts")[-1] == "n1"


def test_daemons_start_once_for_the_whole_sweep(site: Site) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        rsh = script(Path("counting").resolve(), 'echo >>logins; exec rsh "$@"')
        job = hosts.run("--rsh", rsh, "--host", "n1:1,n2:1", "--array", "1-12", "-n", 2,
                        "--bind-to", "none", mpi_program(), "init", "world", "finalize").expect()
        assert job.stdout.count(" size=2 sum=1 shared=1 ") == 24
        assert tasks(job, "hosts") == 12 * ["n[1-2]"] and Path("logins").read_text() == "\n\n"


@pytest.mark.parametrize("form", ["json", "xml"])
def test_the_reports_fit_the_schemas(cluster: Cluster, form: str) -> None:
    job = cluster.run(f"--{form}", "--report", f"saved.{form}", "--each", "-", "--max-parallel", 1,
                      "--fail-fast", "sh", "-c", "echo out; exit $RANKD_TASK",
                      input=b"<a>\n\xff\"\nc\n", report=False).expect(1)
    Path(f"printed.{form}").write_bytes(job.out)
    for name in "printed", "saved":
        cluster.spawn(SOURCE / "tests/check_report.py", f"{name}.{form}").finish().expect()
    if form == "json":
        assert [chunk["task"] for chunk in json.loads(job.out)["output"]] == [0, 1]
    cluster.run("--report", "page.html", "--each", "-", "true", input=b"<a>", report=False).expect()
    assert "&#60;a&#62;" in Path("page.html").read_text()


def test_a_dry_run_says_how_many_fit(cluster: Cluster) -> None:
    job = cluster.run("--dry-run", "--array", "7-1000", "-n", 3, "--journal", "done", "solve",
                      "case %{item}").expect()
    assert job.stdout.startswith("994 tasks; 5 fit at once\nTASK  COMMAND\n0     solve 'case 7'\n")
    assert not Path("done").exists()


def test_a_million_items_take_little_more_than_their_text(standalone: Launcher, gate: Gate) -> None:
    def resident_bytes(count: int) -> int:
        Path("cases").write_text("".join(f"case-{number:07}\n" for number in range(count)))
        before = len(gate.arrivals())
        job = standalone.start("--each", "cases", "--max-parallel", 1, gate, report=False)
        gate.wait_for(before + 1)
        status = Path(f"/proc/{job.pid}/status").read_text()
        job.signal(signal.SIGTERM)
        job.finish().expect(143)
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    if SANITIZER:
        pytest.skip("a sanitizer's own memory would be counted")
    assert resident_bytes(1_000_000) - resident_bytes(1) < 64_000_000


@pytest.mark.parametrize("options, message", [
    (["--array", "5-1"], "counts down"), (["--array", "1-9:0"], "FIRST-LAST:STEP"),
    (["--array", "1-99999999999"], "at most 10000000 tasks"), (["--each", "absent"], "absent"),
    (["--array", "1", "--each", "-"], "one --each, one --array or one --table"),
    (["--journal", "done"], "are for a sweep"), (["--array", "1", "--detach"], "--detach"),
    (["--array", "1-3", "-n", "99"], "99")])
def test_refusals(cluster: Cluster, options: list[str], message: str) -> None:
    stderr = cluster.run(*options, "true").expect(125).stderr
    assert message in stderr and stderr.count("\n") == 1


def test_short_tasks_share_shepherds_and_nothing_else(standalone: Launcher) -> None:
    # Each leaves a file and a process behind, and says what it finds.
    task = """echo $PPID $(ls /proc/$PPID/fd | wc -l) $(ls $PMIX_SERVER_TMPDIR | wc -l)
        touch $PMIX_SERVER_TMPDIR/left; sleep 600 >/dev/null 2>&1 &"""
    job = standalone.run("--each", "-", "-n", 1, "sh", "-c", task, input=24 * b"item\n",
                         report=False).expect()
    shepherds, descriptors, files = zip(*(line.split()[-3:] for line in job.lines))
    assert len(shepherds) == 24 and set(files) == {"0"}
    assert len(set(shepherds)) <= 2 * len(os.sched_getaffinity(0)) + 2
    assert max(map(int, descriptors)) - min(map(int, descriptors)) < 8
    assert standalone.leftovers() == []


def test_mpi_tasks_follow_plain_ones(standalone: Launcher, steps: Path) -> None:
    task = f"[ %{{item}} = plain ] || exec {steps} init world finalize"
    job = standalone.run("--each", "-", "-n", 1, "sh", "-c", task,
                         input=3 * (4 * b"plain\n" + b"mpi\n"), report=False).expect()
    assert job.stdout.count("rank=0 size=1") == 3


def test_no_waiting_task_starts_once_a_sweep_of_quick_tasks_is_warned(cluster: Cluster,
                                                                      gate: Gate) -> None:
    job = cluster.start("--array", "1-200", "--host", "n1", "--cpus-per-rank", 4, "sh", "-c",
                        f"[ $RANKD_ITEM -le 100 ] || exec {gate}")
    gate.wait_for(2)
    wait_until(lambda: len(cluster.jobs()) > 2, "a task to wait")
    job.signal(signal.SIGUSR1)
    states = tasks(job.finish().expect(138), "state")
    assert states == 100 * ["succeeded"] + 2 * ["stopped"] + 98 * ["not-run"]
    assert len(gate.arrivals()) == 2
