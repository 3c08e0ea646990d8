"""Stacks without being there: at a crash, at a time limit, and after a long silence."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (MPICH, OPEN_MPI, SOURCE, Cluster, Gate, Launcher, Site, mpi_program, script,
                     wait_until)
from harness.stacks import calls, compile_program, innermost

TRACES = "--get-stack-traces"
FAULTS = """#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
static sigjmp_buf back;
static void recover(int number) { siglongjmp(back, number); }
static void* poke(void* place) { *(volatile int*)place = 1; return 0; }
static int descend(int depth) { return descend(depth + 1) + 1; }
int main(int argc, char** argv) {
  pthread_t thread;
  if (!strcmp(argv[1], "thread")) { pthread_create(&thread, 0, poke, 0); pthread_join(thread, 0); }
  if (!strcmp(argv[1], "deep")) return descend(0);
  if (!strcmp(argv[1], "survive")) { signal(SIGSEGV, recover); if (!sigsetjmp(back, 1)) poke(0); }
  return atoi(argv[1]) ? raise(atoi(argv[1])) : 0;
}
"""


def check_schemas(launcher: Launcher, *reports: Path) -> None:
    for report in reports:
        launcher.spawn(SOURCE / "tests/check_report.py", report).finish().expect()


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH])
def test_a_crash_shows_its_file_and_line(launcher: Launcher, library: str) -> None:
    job = launcher.run(TRACES, "-n", 2, mpi_program("deadlock", library), "crash").expect(139)
    assert re.search(r"rankrun: rank 1 on \S+ crashed here:\nmain \(deadlock.c:21\)\n"
                     r"  clear_halo \(deadlock.c:13\)", job.stderr)
    assert job.column("outcome") == ["stopped", "signaled"]
    assert calls(job.report["cause"]["crash"])[:2] == ["main", "clear_halo"]
    check_schemas(launcher, job.report_file)


def test_every_fatal_signal_keeps_its_outcome(standalone: Launcher) -> None:
    program = compile_program("faults.c", FAULTS, "-w", "-pthread")
    for number in signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT:
        job = standalone.run(TRACES, "-n", 1, program, int(number)).expect(128 + number)
        assert job.column("signal") == [number] and "main (faults.c:15)" in job.stderr
    for argument, code in (str(signal.SIGTERM.value), 143), ("survive", 0):
        job = standalone.run(TRACES, "-n", 1, program, argument).expect(code)
        assert job.column("crash") == [None]
    [crash] = standalone.run(TRACES, "-n", 1, program, "thread").expect(139).column("crash")
    assert calls(crash) == ["poke"] and crash["thread"] == "faults"
    [crash] = standalone.run(TRACES, "-n", 1, program, "deep").expect(139).column("crash")
    assert set(calls(crash)) <= {"...", "descend"} and 10 < len(calls(crash)) < 100

    wrapper = script(Path("wrapper").resolve(), '"$@"\nexit 7')
    job = standalone.run(TRACES, "--report", "wrapped.xml", "-n", 8, "--oversubscribe", wrapper,
                         program, 11, report=False).expect(7)
    assert "ranks 0-7 on " in job.stderr and job.stderr.count("main (faults.c:15)") == 1
    check_schemas(standalone, Path("wrapped.xml"))
    old_kernel = (mpi_program("forbid"), "new-calls")
    job = standalone.run(TRACES, "-n", 2, wrapper, program, 11, prefix=old_kernel).expect(7)
    assert "main (faults.c:15)" in job.stderr


@pytest.mark.parametrize("rest, code", [("exit 0", 0), ("sleep 0; exit 3", 3), ("kill $$", 143)])
def test_a_childs_crash_that_was_handled_is_not_the_ranks(standalone: Launcher, rest: str,
                                                          code: int) -> None:
    job = standalone.run(TRACES, "-n", 1, "sh", "-c", f"sh -c 'kill -ABRT $$'; {rest}").expect(code)
    assert job.column("crash") == [None] and "crashed" not in job.stderr


def test_a_childs_crash_counts_if_its_status_is_passed_on(standalone: Launcher) -> None:
    parent = "import subprocess; subprocess.run(['sh', '-c', 'kill -ABRT $$']); exit({})"
    for code, is_shown in (1, False), (134, True):
        job = standalone.run(TRACES, "-n", 1, sys.executable, "-c", parent.format(code))
        assert (job.expect(code).column("crash") != [None]) == is_shown


def test_the_core_file_is_as_it_was(standalone: Launcher) -> None:
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("this machine keeps core files elsewhere")
    program = compile_program("faults.c", FAULTS, "-w", "-pthread")
    standalone.shell(f"ulimit -c unlimited; rankrun {TRACES} -n 1 {program} thread").expect(139)
    [core] = Path().glob("core*")
    shown = subprocess.check_output(["gdb", "-nx", "-batch", program, core], text=True)
    assert "signal SIGSEGV" in shown and "in poke (place=0x0)" in shown


def test_watched_ranks_take_signals_as_others_do(standalone: Launcher, gate: Gate) -> None:
    job = standalone.start(TRACES, "-n", 1, "bash", "-c",
                           f"trap 'echo heard' USR1; echo $$; kill -STOP $$; kill -USR1 $$; {gate}")
    job.wait_for_stdout("\n")
    stat = Path(f"/proc/{int(job.stdout)}/stat")

    def is_resumed() -> bool:
        if ") t " in stat.read_text():
            job.signal(signal.SIGCONT)
        return bool(gate.arrivals())

    wait_until(is_resumed, "the rank to go on")
    gate.open()
    assert job.finish().expect().stdout.endswith("heard\n")


def test_stacks_at_the_time_limit(cluster: Cluster) -> None:
    job = cluster.run(TRACES, "--timeout", 1, "-ppn", 1, "sleep", 600).expect(124)
    assert job.stderr.index("nanosleep") < job.stderr.index("reached its time limit of 1 s")
    assert innermost(job.report) == {"0-1": "clock_nanosleep"}
    assert set(job.column("activity")) <= {"sleeping", "running"}
    assert "clock_nanosleep" in cluster.ctl("show", job.report["job"]).stdout
    check_schemas(cluster, job.report_file)
    assert "stacks" not in cluster.run("--timeout", 0.1, "-n", 1, "sleep", 600).expect(124).report


def test_a_silent_job_is_stopped_with_its_stacks(launcher: Launcher) -> None:
    job = launcher.run("--timeout-idle", 4, "-n", 2, mpi_program("deadlock")).expect(124)
    assert job.lines == 2 * ["started"]
    assert job.stderr.index("MPI_Recv") < job.stderr.index("no rank has written anything for 4 s")
    assert innermost(job.report) == {"0": "MPI_Barrier", "1": "MPI_Recv"}


def test_one_rank_that_writes_keeps_the_job_going(cluster: Cluster) -> None:
    """Its node is done before the other's silence counts."""
    writer = "for step in $(seq 25); do printf .; sleep 0.1; done"
    job = cluster.run("--timeout-idle", 1.5, "--output-dir", "out", "--host", "n1", "-n", 1,
                      "sleep", 600, ":", "--host", "n2", "-n", 1, "sh", "-c", writer).expect(124)
    assert Path("out/rank.1.out").read_text() == 25 * "." and job.seconds > 2.5 + 1.4
    assert job.column("outcome") == ["stopped", "exited"]


def test_a_slow_reader_and_a_suspension_do_not_count(cluster: Cluster, gate: Gate) -> None:
    blocked = cluster.start("--timeout-idle", 1, "-n", 1, "seq", 3_000_000, stdout=subprocess.PIPE)
    suspended = cluster.start("--timeout-idle", 1, "-n", 1, "sh", "-c", "echo $$; kill -STOP $$")
    suspended.wait_for_stdout("\n")
    # This one shows that twice the limit has passed.
    cluster.run("--timeout-idle", 2, "-n", 1, gate).expect(124)
    os.kill(int(suspended.stdout), signal.SIGCONT)
    assert blocked.process.communicate()[0].endswith(b"\n3000000\n")
    blocked.finish().expect()
    suspended.finish().expect()


@pytest.mark.parametrize("options", [[], ["--output-dir", "logs"]])
def test_lines_that_a_library_would_buffer_count_as_output(launcher: Launcher,
                                                           options: list[str]) -> None:
    steps = "import time\nfor step in range(12): print(step); time.sleep(0.2)"
    job = launcher.run("--timeout-idle", 1.5, "-n", 1, *options, sys.executable, "-Ec",
                       steps).expect()
    written = Path("logs/rank.0.out").read_bytes() if options else job.out
    assert written == "".join(f"{step}\n" for step in range(12)).encode()


@pytest.mark.parametrize("size", [1, 2])
def test_a_stopped_rank_does_not_excuse_silence_for_good(standalone: Launcher, size: int) -> None:
    job = standalone.run("--timeout-idle", 0.3, "-n", size, "sh", "-c",
                         "[ $RANKD_RANK != 0 ] || kill -STOP $$; exec sleep 600").expect(124)
    assert "no rank has written anything" in job.stderr


def test_a_job_that_was_told_to_suspend_is_never_idle(cluster: Cluster, gate: Gate) -> None:
    job = cluster.detach("--timeout-idle", 0.5, "-n", 1, "sh", "-c",
                         "until [ -e go ]; do echo; sleep 0.05; done")
    cluster.ctl("signal", job, "STOP").expect()
    # This one shows that six times the limit has passed.
    cluster.run("--timeout-idle", 3, "-n", 1, gate).expect(124)
    Path("go").touch()
    cluster.ctl("signal", job, "CONT").expect()
    cluster.ctl("wait", job).expect()


def test_silence_is_noticed_across_a_restart_of_the_controller(site: Site, gate: Gate) -> None:
    cluster = site.cluster(2)
    job = cluster.detach("--timeout-idle", 1, "-ppn", 1, "--bind-to", "none", gate)
    gate.wait_for(2)
    cluster.kill("controller")
    site.standalone.run("--timeout-idle", 1.5, "-n", 1, "sleep", 600).expect(124)
    cluster.up()
    assert "flock" in cluster.ctl("wait", job).expect(124).stderr
