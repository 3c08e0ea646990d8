"""Held launches and the MPIR interface, as gdb finds them."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (BUILD, OPEN_MPI, Cluster, Gate, Launcher, Process, Running, mpi_program,
                     need_root, read_process, wait_until)

WORLD = ("init", "world", "finalize")
GDB = ("gdb", "--batch", "--nx", "-iex", "set debuginfod enabled off")
PRINT_TABLE = r"""
set $rank = 0
while $rank < MPIR_proctable_size
  set $row = MPIR_proctable[$rank++]
  printf "row %s %s %d\n", $row.host_name, $row.executable_name, $row.pid
end
"""


def process(pid: int) -> Process:
    found = read_process(pid)
    assert found
    return found


def held_pids(job: Running) -> list[int]:
    job.wait_for_stderr(f"`kill -CONT {job.pid}` releases it")
    return [int(pid) for pid in re.findall(r"\(pid (\d+)\)", job.stderr)]


def run_gdb(launcher: Launcher, commands: str, *target: str | int | Path) -> Running:
    Path("commands.gdb").write_text(commands)
    return launcher.spawn(*GDB, "-x", "commands.gdb", *target)


def rows_of(text: str) -> list[tuple[str, str, int]]:
    return [(host, program, int(pid))
            for host, program, pid in re.findall(r"^row (\S+) (\S+) (\d+)$", text, re.M)]


def test_ranks_stop_before_their_first_instruction(launcher: Launcher) -> None:
    job = launcher.start("--stop-on-exec", "-n", 9, "--oversubscribe", "grep", "^Sig[PBI]",
                         "/proc/self/status")
    pids = held_pids(job)
    assert len(pids) == 9
    for rank in map(process, pids):
        assert (rank.name, rank.state, rank.status("TracerPid")) == ("grep", "T", "0")
        assert "/libc." not in Path(f"/proc/{rank.pid}/maps").read_text()
    job.signal(signal.SIGCONT)
    unheld = launcher.run("-n", 9, "--oversubscribe", "grep", "^Sig[PBI]", "/proc/self/status")
    assert job.finish().expect().lines == unheld.expect().lines


def test_ranks_wait_in_mpi_init_until_they_are_released(cluster: Cluster, steps: Path) -> None:
    need_root("to attach to a process that is not a child")
    job = cluster.start("--stop-in-init", "--host", "n1:2", steps, *WORLD)
    pids = held_pids(job)
    assert len(pids) == 2
    for pid in pids:
        wait_until(lambda: " in PMPI_Init " in run_gdb(
            cluster, "backtrace", "-p", pid).finish().stdout, "the rank to reach MPI_Init")
    assert job.is_running() and job.stdout == ""
    cluster.ctl("signal", cluster.last_job(), "CONT").expect()
    assert job.finish().expect().lines == [
        f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_a_rank_that_comes_after_the_release_is_not_held(launcher: Launcher, steps: Path,
                                                         gate: Gate) -> None:
    job = launcher.start("--stop-in-init", "-n", 2, "--wrap", f"1:{gate}", steps, *WORLD)
    held_pids(job)
    job.signal(signal.SIGCONT)
    gate.open()
    assert job.finish().expect().lines == [
        f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


@pytest.mark.parametrize("option", ["--stop-on-exec", "--stop-in-init"])
def test_a_held_job_can_be_ended(launcher: Launcher, steps: Path, option: str) -> None:
    job = launcher.start(option, "-n", 2, steps, *WORLD)
    held_pids(job)
    job.signal(signal.SIGTERM)
    assert job.finish().expect(128 + signal.SIGTERM).stdout == ""


def test_a_program_that_is_missing_is_not_waited_for(launcher: Launcher) -> None:
    job = launcher.run("--stop-on-exec", "-n", 1, "true", ":", "-n", 1, "./absent").expect(127)
    assert "is held" not in job.stderr


def test_a_spawned_job_is_not_held(launcher: Launcher) -> None:
    job = launcher.start("--stop-on-exec", "-n", 1, mpi_program("dynamic", OPEN_MPI), "spawn", 1)
    held_pids(job)
    job.signal(signal.SIGCONT)
    assert job.finish().expect().lines == ["child world=1 merged=2", "parent world=1 merged=2"]


def test_a_debugger_that_starts_the_job_gets_its_ranks_before_they_run(cluster: Cluster) -> None:
    steps = Path(shutil.copy(mpi_program("steps", OPEN_MPI), "steps")).resolve()
    commands = f"""
        break main
        run
        set MPIR_being_debugged = 1
        break MPIR_Breakpoint
        continue
        printf "state %d\\n", MPIR_debug_state
        {PRINT_TABLE}
        eval "shell grep ^State /proc/%d/status", $row.pid
        continue
    """
    found = run_gdb(cluster, commands, "--args", cluster.programs / "rankrun", "--host",
                    "n1:1,n2:1", "--wrap", "1:env", "./steps", *WORLD).finish().expect()
    pids = [rank["pid"] for rank in cluster.show(cluster.last_job())["ranks"]]
    rows = [(host, Path(program), pid) for host, program, pid in rows_of(found.stdout)]
    assert rows == [("n1", steps, pids[0]), ("n2", Path(shutil.which("env") or ""), pids[1])]
    assert "state 1" in found.lines and "State:\tT (stopped)" in found.lines
    assert found.stdout.count(" size=2 sum=1 ") == 2


def test_a_debugger_that_attaches_finds_the_ranks(launcher: Launcher, gate: Gate) -> None:
    need_root("to attach to a process that is not a child")
    job = launcher.start("-n", 2, gate)
    pids = gate.wait_for(2)
    commands = f"""
        if MPIR_proctable_size == 0
          break MPIR_Breakpoint
          continue
        end
        {PRINT_TABLE}
    """
    rows = rows_of(run_gdb(launcher, commands, "-p", job.pid).finish().expect().stdout)
    gate.open()
    hosts = job.finish().expect().column("host")
    assert rows == [(hosts[rank], str(gate), pids[rank]) for rank in range(2)]


def test_a_stripped_rankrun_keeps_the_symbols() -> None:
    subprocess.run(["strip", "-o", "rankrun", BUILD / "bin/rankrun"], check=True)
    symbols = subprocess.check_output(["nm", "--dynamic", "rankrun"], text=True)
    assert set(re.findall(r" MPIR_(\w+)", symbols)) == {
        "Breakpoint", "being_debugged", "debug_state", "i_am_starter", "partial_attach_ok",
        "proctable", "proctable_size"}
