"""PMIx tools that connect to rankrun."""

import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from harness import (BUILD, Cluster, Gate, Launcher, Running, descendants, mpi_program, need_root,
                     read_process, wait_until)

TOOL = BUILD / "tests" / "e2e" / "pmix_tool"
STRANGER = ("setpriv", "--reuid", 61004, "--regid", 61004, "--clear-groups")


def await_rendezvous(launcher: Launcher, job: Running) -> Path:
    def find() -> list[Path]:
        return [path for path in launcher.temporary.glob(f"*/pmix.*.tool.{job.pid}")
                if path.read_text()]

    wait_until(lambda: bool(find()), "the rendezvous file")
    return find()[0]


def port_of(rendezvous: Path) -> int:
    return int(re.findall(r"127.0.0.1:(\d+)", rendezvous.read_text())[0])


def test_a_tool_finds_the_job_by_pid_and_by_namespace(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("--stop-on-exec", "--host", "n1:1,n2:1", gate)
    job.wait_for_stderr("is held")
    job.signal(signal.SIGCONT)
    pids = gate.wait_for(2)
    # The file is empty while the gate becomes its last program.
    wait_until(lambda: (rank := read_process(pids[0])) and rank.argv[:1] == ("flock",), "its exec")
    environ = Path(f"/proc/{pids[0]}/environ")
    wait_until(environ.read_text, "its variables")
    [name_space] = re.findall(r"PMIX_NAMESPACE=([^\0]+)", environ.read_text())
    for name in job.pid, name_space, f"rankrun-{job.pid}":
        assert cluster.spawn(TOOL, name, "jobs", "table").finish().expect().lines == [
            f"jobs {name_space}", f"rank 0 n1 {gate} {pids[0]}", f"rank 1 n2 {gate} {pids[1]}"]
    assert cluster.spawn(TOOL, job.pid, "local").finish().expect().lines == []
    gate.open()
    job.finish().expect()


def test_a_tool_sees_spawned_jobs(launcher: Launcher, gate: Gate) -> None:
    spawn = f"from mpi4py import MPI; MPI.COMM_SELF.Spawn('{gate}', maxprocs=2)"
    job = launcher.start("-n", 1, sys.executable, "-c", spawn)
    pids = gate.wait_for(2)
    await_rendezvous(launcher, job)

    def listing() -> list[str]:
        return launcher.spawn(TOOL, job.pid, "jobs", "youngest", "table").finish().expect().lines

    wait_until(lambda: [int(row.split()[-1]) for row in listing()[1:]] == [pids[0], pids[1]],
               lambda: f"{pids} in {listing()}")
    assert len(listing()[0].split(",")) == 2
    job.process.terminate()
    job.finish().expect(143)


def test_a_tool_gets_the_output_and_the_end(launcher: Launcher, gate: Gate) -> None:
    script = f"{gate}; echo plain; echo odd >&2; exit $((3 * RANKD_RANK))"
    job = launcher.start("-n", 2, "sh", "-c", script)
    await_rendezvous(launcher, job)
    # The table comes by way of rankrun, which has then heard of the pull too.
    tool = launcher.spawn(TOOL, job.pid, "pull", "table", "say=ready", "end")
    tool.wait_for_stdout("ready")
    gate.open()
    assert job.finish().expect(3).lines == 2 * ["plain"]
    heard = tool.finish().expect().stdout.partition("ready\n")[2].splitlines()
    assert sorted(heard[:-1]) == ["0 err: odd", "0 out: plain", "1 err: odd", "1 out: plain"]
    assert heard[-1] == "ended with 3"


@pytest.mark.parametrize("option", ["--stop-on-exec", "--stop-in-init"])
def test_a_tool_releases_a_held_job(launcher: Launcher, option: str) -> None:
    job = launcher.start(option, "-n", 2, mpi_program("steps"), "init", "world", "finalize")
    job.wait_for_stderr("is held")
    assert launcher.spawn(TOOL, job.pid, "release", "end").finish().expect().lines == [
        "ended with 0"]
    assert job.finish().expect().lines == [
        f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_a_tool_ends_a_job(standalone: Launcher, gate: Gate) -> None:
    job = standalone.start("-n", 1, gate)
    [pid] = gate.wait_for(1).values()
    await_rendezvous(standalone, job)
    tool = standalone.spawn(TOOL, job.pid, "local", "terminate", "end").finish().expect()
    assert tool.lines == ["ended with 143", f"rank 0 {os.uname().nodename} {gate} {pid}"]
    job.finish().expect(143)


def test_another_user_can_neither_find_nor_reach_it(launcher: Launcher, gate: Gate) -> None:
    need_root("to act as another user")
    job = launcher.start("-n", 1, gate)
    port = port_of(await_rendezvous(launcher, job))
    search = launcher.spawn(*STRANGER, "find", launcher.temporary, "-name", "pmix.*").finish()
    assert search.stdout == ""
    closed = launcher.spawn(*STRANGER, "bash", "-c", f"cat </dev/tcp/127.0.0.1/{port}")
    assert closed.finish().expect().out == b""
    assert not any("serve-tool" in process.argv for process in descendants(job.pid))
    launcher.spawn(TOOL, job.pid, "jobs").finish().expect()
    gate.open()
    assert job.finish().expect().stderr == ""


def test_no_tools_failure_hurts_the_job_or_another_tool(launcher: Launcher, gate: Gate) -> None:
    job = launcher.start("-n", 2, gate, mpi_program("steps"), "init", "world", "finalize")
    address = ("127.0.0.1", port_of(await_rendezvous(launcher, job)))
    with socket.create_connection(address), socket.create_connection(address) as babbler:
        babbler.sendall(100 * b"not PMIx")
        killed = launcher.spawn(TOOL, job.pid, "pull", "say=ready", "end")
        killed.wait_for_stdout("ready")
        killed.signal(signal.SIGKILL)
        killed.finish()
        assert len(launcher.spawn(TOOL, job.pid, "table").finish().expect().lines) == 2
        gate.open()
        ended = job.finish().expect()
    assert ended.stdout.count(" size=2 sum=1 ") == 2 and "rankrun:" not in ended.stderr


def test_a_tool_that_takes_no_output_is_cut_off(standalone: Launcher, gate: Gate) -> None:
    size = 128 << 20
    job = standalone.start("-n", 1, gate, "head", "-c", size, "/dev/zero")
    await_rendezvous(standalone, job)
    tool = standalone.spawn(TOOL, job.pid, "hoard", "table", "say=ready", "end")
    tool.wait_for_stdout("ready")
    gate.open()
    ended = job.finish().expect()
    assert len(ended.out) == size and "MiB behind the output, and is cut off" in ended.stderr
    tool.signal(signal.SIGKILL)
    tool.finish()


def test_a_killed_rankrun_leaves_no_rendezvous(launcher: Launcher, gate: Gate) -> None:
    job = launcher.start("-n", 1, gate)
    files = await_rendezvous(launcher, job).parent
    job.signal(signal.SIGKILL)
    job.finish()
    wait_until(lambda: not files.exists(), "the removal of the rendezvous files")
