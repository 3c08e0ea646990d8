"""A signal arrives exactly once, whichever daemon is away when it is sent."""

import os
import signal
from pathlib import Path

import pytest

from harness import Gate, PersonalCluster, Running, Site, read_process, wait_until
from harness.api import Api

ONE_ON_EACH = ("-ppn", 1, "--bind-to", "none")


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(2, topology="package:1 core:2 pu:1")


def listening(gate: Gate) -> list[str]:
    """A rank that notes each SIGUSR1 and SIGUSR2 in a file of its own, and waits at the gate."""
    return ["sh", "-c", f"""trap 'echo one >>got$RANKD_RANK' USR1
        trap 'echo two >>got$RANKD_RANK' USR2
        : >got$RANKD_RANK
        (trap '' USR1 USR2; exec {gate}) & until wait $!; do :; done"""]


def await_signals(rank: int, *names: str) -> None:
    wait_until(lambda: tuple(Path(f"got{rank}").read_text().split()) == names,
               lambda: f"{names}; rank {rank} has had {Path(f'got{rank}').read_text().split()}")


def await_state(pid: int, state: str) -> None:
    wait_until(lambda: (process := read_process(pid)) and process.state == state, f"state {state}")


def finish_after_one_signal(job: Running, gate: Gate) -> None:
    """Signals keep their order, so a second SIGUSR1 would show before this SIGUSR2."""
    job.signal(signal.SIGUSR2)
    for rank in 0, 1:
        await_signals(rank, "one", "two")
    gate.open()
    job.finish().expect()


def test_a_node_that_was_away_gets_a_signal_once(cluster: PersonalCluster, gate: Gate) -> None:
    job = cluster.start(*ONE_ON_EACH, *listening(gate))
    gate.wait_for(2)
    cluster.kill("n2")
    job.signal(signal.SIGUSR1)
    await_signals(0, "one")
    cluster.restart("controller")
    await_signals(1, "one")
    cluster.restart("n2")
    finish_after_one_signal(job, gate)


def test_a_signal_that_dies_with_the_controller_is_sent_again(cluster: PersonalCluster,
                                                              gate: Gate) -> None:
    job = cluster.start(*ONE_ON_EACH, *listening(gate))
    gate.wait_for(2)
    os.kill(cluster.pid("controller"), signal.SIGSTOP)
    job.signal(signal.SIGUSR1)
    cluster.restart("controller")
    await_signals(1, "one")
    finish_after_one_signal(job, gate)


def test_a_node_that_returns_agrees_on_whether_the_job_is_suspended(cluster: PersonalCluster,
                                                                    gate: Gate) -> None:
    job = cluster.detach(*ONE_ON_EACH, gate)
    pids = gate.wait_for(2)
    for name, state in ("TSTP", "T"), ("CONT", "S"):
        cluster.kill("n2")
        cluster.ctl("signal", job, name).expect()
        await_state(pids[0], state)
        cluster.up()
        await_state(pids[1], state)
    gate.open()
    cluster.ctl("wait", job).expect()


def test_a_repeated_request_signals_once(cluster: PersonalCluster, gate: Gate) -> None:
    job = cluster.start(*ONE_ON_EACH, *listening(gate))
    gate.wait_for(2)
    request = {"job": int(cluster.last_job()), "signal": signal.SIGUSR1, "idempotency_key": "k"}
    Api(cluster).SignalJob(**request)
    await_signals(1, "one")
    cluster.restart("controller")
    Api(cluster).SignalJob(**request)
    finish_after_one_signal(job, gate)


def test_ranks_that_have_not_started_get_the_signal_when_they_do(cluster: PersonalCluster) -> None:
    """With the preset, n1 starts no rank before it has heard from n2."""
    os.kill(cluster.pid("n2"), signal.SIGSTOP)
    job = cluster.detach(*ONE_ON_EACH, "--env-preset", "torch", "--keep-going", "sleep", 600)
    cluster.ctl("signal", job, "USR1").expect()
    cluster.restart("n2")
    cluster.ctl("wait", job).expect(128 + signal.SIGUSR1)
    assert [rank["signal"] for rank in cluster.show(job)["ranks"]] == 2 * [signal.SIGUSR1]
