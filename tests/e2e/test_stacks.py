"""`rankctl stacks`: where a running job's ranks are."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (MPICH, OPEN_MPI, Cluster, Gate, Launcher, Site, mpi_program,
                     script, wait_until)
from harness.api import Api, refusal
from harness.stacks import (await_stacks, calls, compile_program, ctl, end, innermost, running_job,
                            sample)

DEADLOCK = mpi_program("deadlock")
FOUR = ("-n", 4, "--oversubscribe")
HANGING = {"0,2-3": "MPI_Barrier", "1": "MPI_Recv"}

THREADS = """#include <pthread.h>
#include <unistd.h>
namespace grid {
template <typename T> struct Solver {
  __attribute__((always_inline)) void rest(T) { for (;;) pause(); }
  __attribute__((noinline)) void sweep(T step) { rest(step); }
};
}
static void* write_log(void*) { pthread_setname_np(pthread_self(), "log\\033"); for (;;) pause(); }
int main() { pthread_t thread; pthread_create(&thread, 0, write_log, 0);
  grid::Solver<double>().sweep(1); }
"""

HEADLESS = """#include <pthread.h>
#include <unistd.h>
static void* work(void* unused) { for (;;) pause(); }
int main() { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_exit(0); }
"""

FORTRAN = """module ocean
contains
  subroutine exchange
    use mpi
    integer :: cell, error
    call MPI_Recv(cell, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end subroutine
end module
subroutine step
  use ocean
  call exchange
end subroutine
program model
  use mpi
  integer :: error
  call MPI_Init(error)
  call step
end program
"""

# The kernel keeps the parent of a vfork in uninterruptible sleep.
STUCK = """#include <stdlib.h>
#include <unistd.h>
int main(int argc, char** argv) {
  if (atoi(getenv("RANKD_RANK")) == 0) for (;;) pause();
  if (vfork() == 0) { system(argv[1]); _exit(0); }
  write(1, "went on\\n", 8);
}
"""


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def tracer_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("TracerPid:")[2].split()[0])


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH])
def test_a_deadlock_is_one_tree(launcher: Launcher, library: str) -> None:
    run = launcher.start(*FOUR, mpi_program("deadlock", library))
    job = running_job(launcher, run)
    await_stacks(launcher, job, HANGING)
    host = sample(launcher, job)["stacks"][1]["hosts"]
    lines = ctl(launcher, "stacks", job).expect().stdout.splitlines()
    assert [line.split() for line in lines] == [line.split() for line in [
        "main",
        "  MPI_Barrier, called at deadlock.c:23  ranks 0,2-3",
        "  receive_halo (deadlock.c:10), called at deadlock.c:22",
        f"    MPI_Recv  rank 1 on {host}  <- differs"]]
    assert innermost(sample(launcher, job, "--rank", "1-2")) == {
        "1": "MPI_Recv", "2": "MPI_Barrier"}
    [whole] = sample(launcher, job, "--rank", 1, "--all-frames")["stacks"]
    assert calls(whole)[0] == "_start" and "MPI_Recv" not in calls(whole)[-1]
    assert "there is no rank 4" in ctl(launcher, "stacks", job, "--rank", 4).expect(125).stderr
    end(run)


def test_the_job_goes_on_unharmed(cluster: Cluster, gate: Gate) -> None:
    run = cluster.start("-ppn", 2, mpi_program(), "init", f"run={gate}", "world", "finalize")
    gate.wait_for(4)
    job = running_job(cluster, run)
    for _ in range(5):
        stacks = sample(cluster, job, "--threads")["stacks"]
        assert "n[1-2]" in {stack["hosts"] for stack in stacks}
    gate.open()
    assert run.finish().expect().stdout.count(" size=4 sum=6 ") == 4
    assert f"job {job} has ended" in cluster.ctl("stacks", job).expect(125).stderr


def test_wrappers_are_followed(standalone: Launcher) -> None:
    wrapper = script(Path("wrapper").resolve(), 'timeout 600 "$@" | cat')
    run = standalone.start(*FOUR, wrapper, DEADLOCK)
    await_stacks(standalone, running_job(standalone, run), HANGING)
    end(run)
    plain = compile_program("plain.c", "#include <unistd.h>\nint main() { pause(); }")
    run = standalone.start("-n", 1, wrapper, plain)
    await_stacks(standalone, running_job(standalone, run), {"0": "pause"})
    end(run)


def test_cpp_names_threads_and_a_rebuilt_program(standalone: Launcher) -> None:
    program = compile_program("solver.cc", THREADS, "-O1", "-pthread")
    run = standalone.start("-n", 2, program)
    job = running_job(standalone, run)
    await_stacks(standalone, job, {"0-1": "pause"})
    program.unlink()
    [stack] = sample(standalone, job)["stacks"]
    assert [(frame["function"], frame.get("line")) for frame in stack["frames"]] == [
        ("main", 11), ("grid::Solver<double>::sweep(double)", 6),
        ("grid::Solver<double>::rest(double)", 5), ("pause", None)]
    wanted = 'thread "log\\x1b"\n  write_log(void*) (solver.cc:9)\n    pause    ranks 0-1\n'
    wait_until(lambda: wanted in ctl(standalone, "stacks", job, "--threads").stdout, wanted)
    end(run)


@pytest.mark.parametrize("wrapper", [(), ("sh", "-c", '"$0"; true')], ids=["bare", "wrapped"])
def test_a_rank_whose_main_thread_has_ended_is_sampled(standalone: Launcher,
                                                       wrapper: tuple[str, ...]) -> None:
    run = standalone.start("-n", 1, *wrapper, compile_program("headless.c", HEADLESS, "-pthread"))
    job = running_job(standalone, run)
    await_stacks(standalone, job, {"0": "pause"})
    assert innermost(sample(standalone, job, "--threads")) == {"0": "pause"}
    end(run)


def test_a_rank_whose_children_keep_ending_has_not_ended(standalone: Launcher, gate: Gate) -> None:
    gate.open()
    run = standalone.start("-n", 2, gate, "sh", "-c", "for n in $(seq 99999); do /bin/true; done")
    gate.wait_for(2)
    job = running_job(standalone, run)
    for _ in range(15):
        assert "it has ended" not in ctl(standalone, "stacks", job).expect().stdout
    end(run)


def test_fortran_names(standalone: Launcher) -> None:
    model = compile_program("model.f90", FORTRAN, compiler="mpif90.openmpi")
    run = standalone.start("-n", 1, model)
    job = running_job(standalone, run)
    await_stacks(standalone, job, {"0": "MPI_Recv"})
    [stack] = sample(standalone, job)["stacks"]
    assert calls(stack) == ["main", "model", "step", "ocean::exchange", "MPI_Recv"]
    assert stack["frames"][3]["file"].endswith("model.f90") and stack["frames"][3]["line"] == 6
    end(run)


def test_a_rank_in_uninterruptible_sleep_is_listed_and_goes_on(standalone: Launcher,
                                                               gate: Gate) -> None:
    run = standalone.start("-n", 2, compile_program("stuck.c", STUCK, "-w"), gate)
    gate.wait_for(1)
    stacks = sample(standalone, running_job(standalone, run))
    assert list(innermost(stacks)) == ["0"]
    assert [(left["ranks"], left["reason"]) for left in stacks["unsampled"]] == [
        ("1", "it is in uninterruptible sleep")]
    gate.open()
    run.wait_for_stdout("went on")
    end(run)


def test_traced_suspended_and_ended_ranks(standalone: Launcher, gate: Gate) -> None:
    run = standalone.start("--oversubscribe", "-n", 2, gate, ":", "-n", 1, "true")
    pids = gate.wait_for(2)
    job = running_job(standalone, run)
    os.kill(pids[1], signal.SIGSTOP)
    with subprocess.Popen(["strace", "-qq", "-o/dev/null", f"-p{pids[0]}"]) as strace:
        wait_until(lambda: tracer_of(pids[0]) and state_of(pids[1]) == "T", "strace and the stop")
        wait_until(lambda: len(sample(standalone, job)["unsampled"]) == 2, "rank 2's end")
        text = ctl(standalone, "stacks", job).expect().stdout
        strace.terminate()
    assert "rank 1 on " in text
    assert ": it is already traced by strace\n" in text and ": it has ended\n" in text
    wait_until(lambda: state_of(pids[1]) == "T" and not tracer_of(pids[1]),
               "rank 1 to stay stopped")
    os.kill(pids[1], signal.SIGCONT)
    gate.open()
    run.finish().expect()


def with_helper(launcher: Launcher, helper: str) -> str:
    """Gives a copy of rankrun whose rankd-unwind is a script."""
    subprocess.run(["cp", *(launcher.programs / name for name in ("rankrun", "rankd-shepherd")),
                    "."], check=True)
    script(Path("rankd-unwind"), helper)
    return "./rankrun"


@pytest.mark.parametrize("helper, reason", [
    ("exit 1", "rankd-unwind has failed"), ("exec /bin/sleep 600", "could not be read in time")])
def test_a_helper_that_fails_leaves_no_rank_stopped(standalone: Launcher, gate: Gate, helper: str,
                                                    reason: str) -> None:
    run = standalone.spawn(with_helper(standalone, helper), "-n", 2, gate)
    gate.wait_for(2)
    [left] = sample(standalone, str(run.pid))["unsampled"]
    assert left["ranks"] == "0-1" and reason in left["reason"]
    gate.open()
    run.finish().expect()


def test_a_second_try_at_a_rank_has_no_time_limit_of_its_own(standalone: Launcher,
                                                             gate: Gate) -> None:
    # The first unwinding is slow, and the second never ends.
    rankrun = with_helper(standalone, f"""/bin/mkdir {Path.cwd()}/once || exec /bin/sleep 600
        /bin/sleep 2.5; exec {standalone.programs}/rankd-unwind""")
    # Rank 1's program is killed while the sample waits for it to stop, so its shell is tried next.
    stuck = compile_program("stuck.c", STUCK, "-w")
    killer = script(Path("killer"), """pid=$(cat pid); echo waiting
        until grep -q 'TracerPid:.[1-9]' /proc/$pid/status; do sleep 0.01; done; kill -9 $pid""")
    program = script(Path("program"), f"echo $$ >pid; exec {stuck} ./{killer}")
    run = standalone.spawn(rankrun, "--oversubscribe", "-n", 1, gate, ":", "-n", 1, "sh", "-c",
                           f"./{program}; {gate}")
    gate.wait_for(1)
    run.wait_for_stdout("waiting")
    stacks = sample(standalone, str(run.pid))
    assert list(innermost(stacks)) == ["0"]
    assert [left["ranks"] for left in stacks["unsampled"]] == ["1"]
    gate.open()
    run.finish().expect()


def test_a_silent_root_hides_no_other_node(site: Site) -> None:
    cluster = site.cluster(3)
    run = cluster.start("-ppn", 1, "--bind-to", "none", DEADLOCK)
    job = running_job(cluster, run)
    await_stacks(cluster, job, {"0,2": "MPI_Barrier", "1": "MPI_Recv"})
    [root] = cluster.shepherds("n1")
    os.kill(root.pid, signal.SIGSTOP)
    stacks = sample(cluster, job)
    os.kill(root.pid, signal.SIGCONT)
    assert innermost(stacks) == {"1": "MPI_Recv", "2": "MPI_Barrier"}
    assert stacks["unsampled"] == [
        {"ranks": "0", "hosts": "n1", "reason": "its node does not answer"}]
    cluster.kill("n2")
    wait_until(lambda: cluster.nodes()["n2"]["state"] != "up", "the loss of n2")
    assert "rank 1 on n2: its node is out of contact" in cluster.ctl("stacks", job).expect().stdout
    cluster.up()
    end(run)


def test_the_api_has_stacks_and_usage(cluster: Cluster) -> None:
    job = cluster.detach("-ppn", 2, DEADLOCK)
    await_stacks(cluster, job, HANGING)
    api = Api(cluster)
    stacks = api.SampleStacks(job=int(job)).stacks.stacks
    assert [(stack.ranks, stack.hosts, stack.frames[-1].function) for stack in stacks] == [
        ("0,2-3", "n[1-2]", "MPI_Barrier"), ("1", "n1", "MPI_Recv")]
    usage = api.SampleUsage(job=int(job), ranks="1-2").ranks
    assert [(rank.rank, rank.host) for rank in usage] == [(1, "n1"), (2, "n2")]
    assert refusal(api.SampleStacks, job=int(job), ranks="x").startswith("INVALID_ARGUMENT")
    api.CancelJob(job=int(job))
    api.wait(int(job))
    assert refusal(api.SampleUsage, job=int(job)).startswith("FAILED_PRECONDITION")
