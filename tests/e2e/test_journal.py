"""A sweep's journal vouches only for work that was finished, and is still the same work."""

import signal
import sys
from pathlib import Path

import pytest

from harness import SOURCE, Cluster, Gate, Launcher, script
from harness.launcher import Finished, Word

SWEEP = ("--array", "1-2", "--journal", "done")
ACCEPTED_ONCE: list[list[str]] = [["--accept-changes"], []]


def tasks(job: Finished, field: str) -> list[object]:
    return [task.get(field) for task in job.report["tasks"]]


def each(launcher: Launcher, items: str, *words: Word) -> Finished:
    return launcher.run("--each", "-", "--journal", "done", *words, input=items.encode())


def test_a_journal_survives_sigkill_and_a_torn_record(launcher: Launcher, gate: Gate) -> None:
    work = f"echo $RANKD_ITEM; [ $RANKD_ITEM != 3 ] || {gate}; [ $RANKD_ITEM != 1 -o -e mended ]"
    command = ("--array", "0-5", "--max-parallel", 1, "--journal", "done", "sh", "-c", work)
    first = launcher.start(*command)
    gate.wait_for(1)
    assert "is in use by another rankrun" in launcher.run(*command).expect(125).stderr
    first.signal(signal.SIGKILL)
    first.finish()
    gate.open()
    Path("mended").touch()
    with Path("done").open("a") as journal:
        journal.write("task 4 1 0 17")
    second = launcher.run(*command).expect()
    assert second.lines == ["1", "3", "4", "5"] and "skipping 2 of 6 tasks" in second.stderr
    assert tasks(second, "state") == 6 * ["succeeded"] and all(tasks(second, "hosts"))
    assert launcher.run(*command).expect().stdout == ""


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2, signal.SIGURG, signal.SIGTERM])
def test_a_task_that_saves_its_state_on_a_signal_runs_again(launcher: Launcher, gate: Gate,
                                                            number: int) -> None:
    solver = script(Path("solver"), f"""trap 'exit 0' USR1 USR2 URG TERM
        [ $RANKD_ITEM = 1 ] || {{ {gate} & wait; }}
        echo $RANKD_ITEM""")
    command = ("--array", "1-5", "--max-parallel", 2, "--if-busy", "share", "--retries", 1,
               "--journal", "done", f"./{solver}")
    job = launcher.start(*command)
    gate.wait_for(2)
    job.signal(number)
    first = job.finish().expect(128 + number)
    assert tasks(first, "state") == ["succeeded", "stopped", "stopped", "not-run", "not-run"]
    assert "to resume, run the same command again" in first.stderr
    gate.open()
    assert first.lines + launcher.run(*command).expect().lines == list("12345")


def test_a_warning_keeps_a_waiting_task_from_starting(cluster: Cluster, gate: Gate) -> None:
    holder = cluster.start("--host", "n1:8", gate)
    gate.wait_for(8)
    job = cluster.start(*SWEEP, "--host", "n1", "touch", "ran")
    job.wait_for_stderr("task 0 is waiting")
    job.signal(signal.SIGUSR1)
    assert tasks(job.finish().expect(138), "state") == 2 * ["not-run"]
    gate.open()
    holder.finish().expect()
    assert not Path("ran").exists()


def test_a_signal_to_one_task_fails_that_task(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start(*SWEEP, "--max-parallel", 1, "sh", "-c",
                        f"trap 'exit 0' USR1; [ $RANKD_ITEM = 2 ] || {{ {gate} & wait; }}")
    gate.wait_for(1)
    cluster.ctl("signal", cluster.last_job(), "USR1").expect()
    ended = job.finish().expect(138)
    assert tasks(ended, "state") == ["failed", "succeeded"]
    assert "task 0 (1): it was sent SIGUSR1, so it may not have finished" in ended.stderr


@pytest.mark.parametrize("before, after, change", [
    (["-x", "STEP=1"], ["-x", "STEP=2"], "the variable STEP"),
    ([], ["--mca", "pml", "ob1"], "the variable OMPI_MCA_pml"),
    (["--rank-env", "0:A=1"], [], "the variable A"),
    (["-ppn", "1"], ["-ppn", "2", "--oversubscribe"], "the number of ranks"),
    ([], ["--wrap", "all:nice"], "the wrappers"),
    (["--output-dir", "a"], ["--output-dir", "b"], "the output folder"),
    ([], ["-wdir", "/"], "the working directory"),
    ([], ["--env-preset", "torch"], "--env-preset"),
    ([], ["env"], "the command")])
def test_other_options_are_refused_until_they_are_accepted(standalone: Launcher, before: list[str],
                                                           after: list[str], change: str) -> None:
    standalone.run(*SWEEP, *before, "echo", "ran").expect()
    kept = Path("done").read_bytes()
    assert f"a change to {change}" in standalone.run(*SWEEP, *after, "echo",
                                                     "ran").expect(125).stderr
    assert Path("done").read_bytes() == kept
    for accept in ACCEPTED_ONCE:
        assert "skipping 2 of 2" in standalone.run(*SWEEP, *accept, *after, "echo",
                                                   "ran").expect().stderr
    standalone.run(*SWEEP, *before, "echo", "ran").expect(125)


def test_where_and_how_long_tasks_run_may_change(standalone: Launcher) -> None:
    standalone.run(*SWEEP, "echo", "ran", env={"SLURM_JOB_ID": "1"}).expect()
    again = standalone.run(*SWEEP, "--host", "localhost", "--bind-to", "none", "--timeout", 9,
                           "--retries", 2, "echo", "ran", env={"SLURM_JOB_ID": "2"})
    assert again.expect().stdout == ""


@pytest.mark.parametrize("command", [
    ["./solver.py"], [sys.executable, "-u", "solver.py", "%{item}"],
    [sys.executable, "-m", "solver"],
    ["env", "A=1", "timeout", "9", "./solver.py"],
    ["sh", "-ec", "cd .; ./solver.py >out$RANKD_ITEM"],
    ["--wrap", "0:./solver.py", "true"], ["--path", ".", "solver.py"],
    ["--preload-files", ".", "true"], ["--preload-binary", "./solver.py"]])
def test_a_rebuilt_program_is_refused(standalone: Launcher, command: list[str]) -> None:
    def run(text: str, *options: str) -> Finished:
        Path("solver.py").write_text(f"#!{sys.executable}\n{text}\n")
        Path("solver.py").chmod(0o755)
        return standalone.run(*SWEEP, *options, *command, env={"PYTHONDONTWRITEBYTECODE": "1"})

    run("1").expect()
    assert "skipping 2 of 2" in run("1").expect().stderr
    assert "solver.py" in run("2").expect(125).stderr
    run("2", "--accept-changes").expect()
    assert "skipping 2 of 2" in run("2").expect().stderr


def test_a_program_is_mended_freely_while_nothing_of_it_has_succeeded(standalone: Launcher) -> None:
    script(Path("good"), "true")
    for code in 1, 0:
        script(Path("bad"), f"exit {code}")
        job = each(standalone, "./good\n./bad", "%{item}").expect(code)
    assert "skipping 1 of 2" in job.stderr
    Path("done").unlink()
    standalone.run(*SWEEP, "false").expect(1)
    assert standalone.run(*SWEEP, "echo", "ran").expect().lines == ["ran", "ran"]


def test_items_are_known_by_their_text(standalone: Launcher) -> None:
    def ran(items: str) -> list[str]:
        return each(standalone, items, "echo", "%{item}").expect().lines

    assert ran("a b\n50%\na b") == ["50%", "a b", "a b"]
    assert ran("new\n50%\na b\na%20b") == ["a%20b", "new"]
    assert ran("a b\na b\nnew\na b") == ["a b"]


@pytest.mark.parametrize("words", [("echo", "%{task}"), ("--output-dir", "logs", "true"),
                                   ("./by-position",)])
def test_tasks_that_use_their_position_must_keep_it(standalone: Launcher,
                                                    words: tuple[str, ...]) -> None:
    script(Path("by-position"), "touch out.$RANKD_TASK")
    each(standalone, "a\nb", *words).expect()
    assert "skipping 2 of 3" in each(standalone, "a\nb\nc", *words).expect().stderr
    for items in "b\na", "a\nnew":
        assert "the item at the position of task" in each(standalone, items,
                                                          *words).expect(125).stderr
    for accept in ACCEPTED_ONCE:
        each(standalone, "b\nnew", *accept, *words).expect()


def test_another_kind_of_file_is_refused_and_kept(standalone: Launcher) -> None:
    standalone.run(*SWEEP, "true").expect()
    for text, reason in [(b"precious", "not a journal"),
                         (b"rankd-journal 3 x\n", "it has format 3"),
                         (Path("done").read_bytes().replace(b"\n", b"\r"), "end in CR alone")]:
        Path("done").write_bytes(text)
        assert reason in standalone.run(*SWEEP, "true").expect(125).stderr
        assert Path("done").read_bytes() == text


@pytest.mark.parametrize("form, array", [(1, "0-2"), (1, "00-02"), (2, "0-2")])
def test_a_stored_journal_resumes(standalone: Launcher, form: int, array: str) -> None:
    stored = (SOURCE / f"tests/fixtures/sweep-journal-{form}.txt").read_bytes()
    Path("done").write_bytes(stored)

    def run(items: str, command: str) -> Finished:
        return standalone.run("--array", items, "--journal", Path("done").resolve(), "sh", "-c",
                              command, cwd="/")

    assert "a change to the command" in run(array, "true").expect(125).stderr
    assert form == 2 or "other items" in run("0-3", "exit $RANKD_ITEM").expect(125).stderr
    assert Path("done").read_bytes() == stored
    for _ in range(2):
        job = run(array, "exit $RANKD_ITEM").expect(1)
        assert "skipping 1 of 3" in job.stderr and tasks(job, "hosts")[0] == "n1"
    assert Path("done").read_text().startswith("rankd-journal 2\n")
