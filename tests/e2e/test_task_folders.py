"""--task-dir and --template, and a journal of a table's rows."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Gate, Launcher, script
from harness.launcher import Finished, Word

PLAIN_STUDY = ("--table", "cases.csv", "--task-dir", "runs/%{name}")
STUDY = (*PLAIN_STUDY, "--template", "case/")
# Each task notes its run, and fails while there is a file fail.NAME.
SOLVER = 'echo "$1" >>../../ran; cat input >result; [ ! -e "../../fail.$1" ]'


@pytest.fixture(autouse=True)
def study(folder: Path) -> None:
    Path("case").mkdir()
    Path("case/input.in").write_text("T=%{T}\n")
    Path("cases.csv").write_text("name,T\na,1\nb,2\n")
    script(Path("solver"), SOLVER)


def resume(launcher: Launcher, *options: Word, rows: str = "") -> tuple[Finished, list[str]]:
    """Runs the study with its journal, and also gives the names of the tasks that ran."""
    if rows:
        Path("cases.csv").write_text(rows)
    Path("ran").write_text("")
    job = launcher.run(*STUDY, "--journal", "done", *options, "./solver", "%{name}")
    return job, sorted(Path("ran").read_text().split())


def ran(launcher: Launcher, *options: Word, rows: str = "") -> list[str]:
    job, names = resume(launcher, *options, rows=rows)
    job.expect()
    return names


def test_each_task_gets_a_filled_folder(launcher: Launcher) -> None:
    Path("cases.csv").write_text("name,T\n$(x) %{item},& \\1 %{name}\nb,2\n")
    Path("case/sub/empty").mkdir(parents=True)
    Path("case/sub/raw").write_bytes(b"%{T}\0\xff")
    Path("case/sub/raw").chmod(0o440)
    Path("mesh").write_text("mesh\n")
    Path("case/outside").symlink_to("../mesh")
    Path("case/inside").symlink_to("sub/raw")
    script(Path("case/Allrun.in"), "cat input outside; echo %{task} %%{word} ${PWD##*/}")
    job = launcher.run(*STUDY, "--max-parallel", 1, "./Allrun").expect()
    assert job.stdout == ("T=& \\1 %{name}\nmesh\n0 %{word} $(x) %{item}\n"
                          "T=2\nmesh\n1 %{word} b\n")
    assert Path("runs/b/input.in").read_text() == "T=2\n" and Path("runs/b/sub/empty").is_dir()
    assert Path("runs/b/sub/raw").read_bytes() == b"%{T}\0\xff"
    assert Path("runs/b/sub/raw").stat().st_mode & 0o777 == 0o440
    assert os.readlink("runs/b/inside") == "sub/raw"
    assert Path("case/input.in").read_text() == "T=%{T}\n"


def test_the_templates_program_comes_before_the_callers(standalone: Launcher) -> None:
    script(Path("solver"), "echo callers ${PWD##*/}")
    Path("case/solver.in").write_text("%{T}")
    assert standalone.run(*STUDY, "./solver").expect().lines == ["callers a", "callers b"]
    assert standalone.run("--array", "5,6", "--task-dir", "plain", "solver").expect().lines == [
        "callers 0", "callers 1"]
    script(Path("case/solver"), "cat solver.in; echo")
    assert standalone.run(*STUDY, "./solver").expect().lines == ["1", "2"]


@pytest.mark.parametrize("names, message", [
    (["a", "a"], "task 0 (a) and task 1 (a) would share the folder runs/a"),
    (["a", "./a/"], "would share the folder"),
    (["a/x", "a-b", "a"], "task 2 (a) and task 0 (a/x) would share the folder runs/a"),
    (["a", "link"], "would share the folder"),
    (["a", "../x"], "task 1 (../x) would lead out of"),
    ([""], "would not be its own"),
    (["file"], "is a file"),
    (["x" * 300], "cannot be made"),
    (["template"], "overlaps the template"),
])
def test_two_tasks_never_share_a_folder(standalone: Launcher, names: list[str],
                                        message: str) -> None:
    Path("runs").mkdir()
    Path("runs/link").symlink_to("a")
    Path("runs/template").symlink_to("../case")
    Path("runs/file").touch()
    Path("cases.csv").write_text("name,T\n" + "".join(f"{name},1\n" for name in names))
    assert message in standalone.run(*STUDY, "true").expect(125).stderr
    assert sorted(os.listdir("runs")) == ["file", "link", "template"]


@pytest.mark.parametrize("name, text, message", [
    ("other.in", "\n%{Temp}", "case/other.in:2: %{Temp} is not a column"),
    ("input", "T=0", "both case/input.in and case/input would become the task's input"),
])
def test_a_bad_template_starts_no_task(standalone: Launcher, name: str, text: str,
                                       message: str) -> None:
    Path("case", name).write_text(text)
    assert message in standalone.run(*STUDY, "true").expect(125).stderr
    assert not Path("runs").exists()


def test_a_task_that_runs_again_finds_its_own_files(standalone: Launcher) -> None:
    script(Path("solver"), "echo step >>input; [ $(grep -c step input) = 3 ]")
    resume(standalone, "--retries", 1)[0].expect(1)
    Path("runs/a/input.in").unlink()
    resume(standalone)[0].expect()
    assert Path("runs/a/input").read_text() == "T=1\nstep\nstep\nstep\n"
    assert Path("runs/a/input.in").exists() and sorted(os.listdir("runs")) == ["a", "b"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_study_resumes_in_its_folders(standalone: Launcher, gate: Gate,
                                                     number: int) -> None:
    script(Path("solver"), f"echo start >>checkpoint; {gate}")
    command = (*STUDY, "--journal", "done", "--max-parallel", 1, "./solver")
    job = standalone.start(*command)
    gate.wait_for(1)
    job.signal(number)
    assert job.finish().code != 0
    gate.open()
    standalone.run(*command).expect()
    assert [Path(f"runs/{name}/checkpoint").read_text() for name in "ab"] == ["start\n" * 2,
                                                                              "start\n"]


def test_a_folder_of_the_users_keeps_its_files(standalone: Launcher) -> None:
    Path("runs/a").mkdir(parents=True)
    Path("runs/a/mesh").write_text("mesh")
    Path("runs/a/input").write_text("mine")
    assert ran(standalone) == ["a", "b"]
    assert ran(standalone, rows="name,T\na,5\nb,2\n") == ["a"]
    assert {name: Path("runs/a", name).read_text()
            for name in ("mesh", "input.~1~", "input.~2~", "result")} == {
        "mesh": "mesh", "input.~1~": "mine", "input.~2~": "T=1\n", "result": "T=5\n"}


def test_only_new_and_changed_rows_run(launcher: Launcher) -> None:
    limit = ("--timeout", "%{limit}")
    assert ran(launcher) == ["a", "b"]
    assert ran(launcher, rows="name,T\nc,3\nb,2\n") == ["c"]
    assert ran(launcher, *limit, rows="T;note;name;limit\n2;x;b;1h\n1;y;a;1h\n4;z;d;1h\n") == ["d"]
    assert ran(launcher, *limit, rows="name,T,note,limit\nd,4,new,2h\nc,30,,2h\n") == ["c"]
    assert Path("runs/c/result").read_text() == "T=30\n"
    assert Path("runs/c.~1~/result").read_text() == "T=3\n"


def test_a_row_whose_results_were_replaced_runs_again(standalone: Launcher) -> None:
    ran(standalone)
    job, _ = resume(standalone, rows="name,T\na,10\nb,2\n")
    assert f"is now {Path('runs/a.~1~').resolve()}" in job.expect().stderr
    Path("fail.a").touch()
    job, names = resume(standalone, rows="name,T\na,1\nb,2\n")
    assert (job.code, names) == (1, ["a"])
    Path("fail.a").unlink()
    assert ran(standalone) == ["a"] and Path("runs/a/result").read_text() == "T=1\n"
    assert ran(standalone) == []


@pytest.mark.parametrize("is_the_users", [False, True])
def test_rows_without_a_template_keep_their_results_apart(standalone: Launcher,
                                                          is_the_users: bool) -> None:
    if is_the_users:
        Path("runs/a").mkdir(parents=True)
    for value in (1, 10, 1, 1):
        Path("cases.csv").write_text(f"name,T\na,{value}\n")
        standalone.run(*PLAIN_STUDY, "--journal", "done", "sh", "-c", "echo %{T} >>result").expect()
    results = {path.parent.name: path.read_text() for path in Path("runs").glob("*/result")}
    assert results == ({"a": "1\n10\n1\n"} if is_the_users else
                       {"a.~1~": "1\n", "a.~2~": "10\n", "a": "1\n"})


def test_the_steps_of_a_study_use_the_same_folders(standalone: Launcher) -> None:
    Path("other.csv").write_text("case\nb\na\n")
    for _ in range(2):
        standalone.run(*PLAIN_STUDY, "--journal", "meshed", "sh", "-c", "echo m >>log").expect()
        standalone.run("--table", "other.csv", "--task-dir", "runs/%{case}", "--journal", "cut",
                       "sh", "-c", "echo c >>log").expect()
        standalone.run(*STUDY, "--journal", "solved", "sh", "-c", "cat input >>log").expect()
        standalone.run(*PLAIN_STUDY, "--journal", "plotted", "sh", "-c", "echo p >>log").expect()
    assert sorted(os.listdir("runs")) == ["a", "b"]
    assert Path("runs/b/log").read_text() == "m\nc\nT=2\np\n"


def test_names_that_turn_out_to_be_one_folder_stop_the_sweep(standalone: Launcher) -> None:
    # The link stands for a file system that ignores case.
    Path("cases.csv").write_text("name,T\na,1\nA,2\n")
    job = standalone.run(*STUDY, "--max-parallel", 1, "ln", "-sfT", "a", "../A").expect(125)
    assert "task 0 (a) and task 1 (A) would share the folder runs/a" in job.stderr
    assert sorted(os.listdir("runs")) == ["A", "a"] and Path("runs/a/input").read_text() == "T=1\n"


@pytest.mark.parametrize("command", [["sh", "../../bin/solve"], ["../../bin/solve"], ["bin/solve"],
                                     ["./link"], ["sh", "-c", "cd ..; ../bin/solve"]])
def test_a_changed_program_outside_the_folder_is_named(standalone: Launcher,
                                                       command: list[str]) -> None:
    Path("bin").mkdir()
    script(Path("bin/solve"), "echo old")
    Path("case/link").symlink_to("../bin/solve")
    words = (*STUDY, "--journal", "done", *command)
    assert standalone.run(*words).expect().lines == ["old", "old"]
    shutil.rmtree("runs")
    assert standalone.run(*words).expect().lines == []
    script(Path("bin/solve"), "echo new")
    assert "a change to the program" in standalone.run(*words).expect(125).stderr


def test_a_changed_template_is_named(standalone: Launcher) -> None:
    Path("fail.b").touch()
    resume(standalone)[0].expect(1)
    Path("fail.b").unlink()
    Path("case/input.in").write_text("T=%{T} p=%{p}\n")
    job, names = resume(standalone, rows="name,T,p\na,1,7\nb,2,7\n")
    assert "a change to the template's input.in" in job.expect(125).stderr and names == []
    assert ran(standalone, "--accept-changes") == ["b"]
    assert Path("runs/b/result").read_text() == "T=2 p=7\n"
    assert ran(standalone, rows="name,T,p\na,1,8\nb,2,7\n") == ["a"]


def test_a_dry_run_shows_what_is_left_and_changes_nothing(standalone: Launcher) -> None:
    assert resume(standalone, "--dry-run")[0].expect().stdout.startswith("2 tasks; ")
    assert not Path("done").exists() and not Path("runs").exists()
    Path("fail.b").touch()
    resume(standalone)[0].expect(1)
    journal = Path("done").read_bytes()
    job, names = resume(standalone, "--dry-run", rows="name,T\nc,3\na,1\nb,2\n")
    lines = job.expect().stdout.splitlines()
    assert lines[0].startswith("2 of 3 tasks left, as 1 succeeded by done; ")
    assert [line.split()[:3] for line in lines[2:5]] == [["0", "c", "runs/c"], ["2", "b", "runs/b"],
                                                         []]
    assert names == [] and Path("done").read_bytes() == journal and not Path("runs/c").exists()
