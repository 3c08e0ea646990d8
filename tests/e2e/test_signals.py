"""Signals reach every rank, and a job that has ended has left nothing."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import (Cluster, Gate, Launcher, Site, Terminal, descendants, is_alive, read_process,
                     wait_until)

TWO_RANKS = ("-n", "2", "--map-by", "node")


def trapping(gate: Gate, action: str, *signals: str) -> list[str]:
    """A rank that acts on these signals, and otherwise waits at the gate."""
    names = " ".join(signals)
    return ["sh", "-c", f"""trap '{action}' {names}
        (trap '' {names}; exec {gate}) >/dev/null 2>&1 & until wait $!; do :; done"""]


def states(pids: dict[int, int]) -> set[str]:
    return {process.state for process in map(read_process, pids.values()) if process}


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP"])
def test_signal_reaches_every_rank(launcher: Launcher, gate: Gate, name: str) -> None:
    number = signal.Signals[f"SIG{name}"]
    running = launcher.start(*TWO_RANKS, *trapping(gate, "echo got $RANKD_RANK; kill -9 $!; exit",
                                                   name))
    gate.wait_for(2)
    running.signal(number)
    job = running.finish().expect(128 + number)
    assert job.lines == ["got 0", "got 1"]
    assert job.column("outcome") == ["stopped", "stopped"]
    assert (job.report["stop_reason"], job.report["cause"]) == ("cancelled", None)


def test_ranks_may_save_their_state_within_the_grace(cluster: Cluster, site: Site,
                                                     gate: Gate) -> None:
    saving = site.gate()
    running = cluster.start(*TWO_RANKS, "--grace", "1h",
                            *trapping(gate, f"{saving}; echo saved; kill -9 $!; exit", "TERM"))
    gate.wait_for(2)
    running.signal(signal.SIGTERM)
    saving.wait_for(2)
    assert cluster.show(cluster.last_job())["state"] == "stopping"
    saving.open()
    assert running.finish().expect(143).lines == ["saved", "saved"]


def test_program_under_a_wrapper_gets_its_grace_too(cluster: Cluster, gate: Gate) -> None:
    running = cluster.start(*TWO_RANKS, "sh", "-c", '"$@"; echo unreached', "sh",
                            *trapping(gate, "sleep 1; echo saved; kill -9 $!; exit", "TERM"))
    gate.wait_for(2)
    running.signal(signal.SIGTERM)
    assert running.finish().expect(143).lines == ["saved", "saved"]


def test_sigkill_follows_the_grace(launcher: Launcher, gate: Gate) -> None:
    running = launcher.start(*TWO_RANKS, "--grace", 0.5, *trapping(gate, "", "TERM"))
    gate.wait_for(2)
    asked = time.monotonic()
    running.signal(signal.SIGTERM)
    job = running.finish().expect(143)
    assert time.monotonic() - asked >= 0.5
    assert job.column("signal") == [signal.SIGKILL, signal.SIGKILL]


def test_second_ctrl_c_kills(launcher: Launcher, gate: Gate) -> None:
    Path("rank").write_text(trapping(gate, "echo interrupted", "INT")[2])
    terminal = Terminal(launcher, "exec rankrun -n 2 --map-by node --grace 600 sh rank")
    gate.wait_for(2)
    terminal.type("\x03")
    terminal.wait_for("interrupted", 2)
    terminal.type("\x03")
    terminal.finish().expect(130)


@pytest.mark.parametrize("name", ["USR1", "USR2"])
def test_user_signals_are_forwarded(launcher: Launcher, gate: Gate, name: str) -> None:
    job = launcher.start(*TWO_RANKS, *trapping(gate, "echo got", name))
    gate.wait_for(2)
    job.signal(signal.Signals[f"SIG{name}"])
    job.wait_for_stdout("got", 2)
    gate.open()
    assert job.finish().expect().lines == ["got", "got"]


def test_ctrl_z_and_fg(launcher: Launcher, gate: Gate) -> None:
    terminal = Terminal(launcher, f"rankrun -n 2 --map-by node {gate}; echo back; read; fg")
    pids = gate.wait_for(2)
    terminal.type("\x1a")
    terminal.wait_for("back")
    wait_until(lambda: states(pids) == {"T"}, "the ranks to be suspended")
    terminal.type("\n")
    wait_until(lambda: states(pids) == {"S"}, "the ranks to go on")
    gate.open()
    terminal.finish().expect()


def test_suspended_ranks_still_hear_sigterm(cluster: Cluster, gate: Gate) -> None:
    running = cluster.start(*TWO_RANKS, "--grace", 600, gate)
    for pid in gate.wait_for(2).values():
        os.kill(pid, signal.SIGSTOP)
    running.signal(signal.SIGTERM)
    assert running.finish().expect(143).column("signal") == [signal.SIGTERM, signal.SIGTERM]


def test_hangup_under_nohup_is_ignored(launcher: Launcher, gate: Gate) -> None:
    job = launcher.start("-n", 1, *trapping(gate, "echo got", "USR1"), prefix=["nohup"])
    gate.wait_for(1)
    job.signal(signal.SIGHUP)
    job.signal(signal.SIGUSR1)
    job.wait_for_stdout("got")
    gate.open()
    job.finish().expect()


def test_escaped_children_end_with_the_job(launcher: Launcher, site: Site, gate: Gate) -> None:
    escaped = site.gate()
    running = launcher.start(*TWO_RANKS, "sh", "-c", f"""
        setsid --fork {escaped}
        (setsid env -i RANKD_RANK=1$RANKD_RANK {escaped} >/dev/null 2>&1 &)
        exec {gate}""")
    children = escaped.wait_for(4)
    gate.open()
    running.finish().expect()
    assert not any(map(is_alive, children.values()))
    assert not site.leftovers()


@pytest.mark.parametrize("victim", ["rankrun", "rank"])
def test_sigkill_leaves_nothing(launcher: Launcher, site: Site, steps: Path, gate: Gate,
                                victim: str) -> None:
    running = launcher.start("-n", 4, "--map-by", "node", steps, "init", "world",
                             f"run=setsid --fork {gate}", "pause")
    gate.wait_for(4)
    assert any(Path("/dev/shm").glob("rankd-*")) and site.leftovers()
    ranks = [process for process in descendants() if process.name.startswith("steps")]
    os.kill(running.pid if victim == "rankrun" else ranks[0].pid, signal.SIGKILL)
    site.wait_until_clean()
    running.finish().expect(-signal.SIGKILL if victim == "rankrun" else 137)


@pytest.mark.parametrize("wrapper", [(), ("setsid", "--fork", "--wait")], ids=["rank", "child"])
def test_a_stopped_openmp_program_leaves_no_shared_memory(launcher: Launcher,
                                                          wrapper: tuple[str, ...]) -> None:
    job = launcher.start("-n", 1, *wrapper, sys.executable, "-uc", """import ctypes, os, signal
ctypes.CDLL("libomp.so.5").omp_get_max_threads()
print(os.getpid(), "ready")
signal.pause()""")
    job.wait_for_stdout("ready")
    [file] = Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{job.stdout.split()[0]}_*")
    job.signal(signal.SIGTERM)
    job.finish().expect(128 + signal.SIGTERM)
    assert not file.exists()
