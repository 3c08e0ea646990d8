"""Every wait ends: a request gets an answer or an error, whatever has failed."""

import os
import signal
from pathlib import Path

import pytest

from harness import (BUILD, Gate, HostsCluster, Launcher, Running, Site, descendants, mpi_program,
                     wait_until)
from harness.processes import kill_all

CLIENT = BUILD / "tests" / "e2e" / "pmix_client"
SMALL = "package:1 core:4 pu:1"
# n2 has rank 0, and is the root of the job's tree.
SURVIVORS = ("--keep-going", "-n", 3, "--host", "n2,n1,n3", "-ppn", 1)
PMI_BARRIER = """
    ask() { echo "$1" >&$PMI_FD; read -r reply <&$PMI_FD; }
    ask "cmd=init pmi_version=1"; ask cmd=barrier_in; echo ready
    [ $RANKD_RANK != 0 ] || exec sleep infinity
    ask cmd=barrier_in; echo "$reply"; ask cmd=finalize"""


def lose_n2(hosts: HostsCluster, job: Running) -> None:
    job.wait_for_stdout("ready", 3)
    wait_until(lambda: all(rank.get("pid") for rank in hosts.show("1")["ranks"]), "the starts")
    [shepherd] = hosts.shepherds("n2")
    hosts.kill("n2")
    kill_all([shepherd, *descendants(shepherd.pid)])
    wait_until(lambda: hosts.nodes()["n2"]["state"] == "down", "n2 to be given up")
    Path("go").touch()


@pytest.fixture
def three(site: Site) -> HostsCluster:
    return site.hosts(3, "silence_limit_seconds = 3")


def test_survivors_meet_without_the_root_of_their_tree(three: HostsCluster) -> None:
    job = three.start(*SURVIVORS, CLIENT, "survival")
    lose_n2(three, job)
    done = job.finish().expect(125)
    assert done.lines == 2 * ["all failed"] + 2 * ["pair passed"] + 3 * ["ready"]
    assert done.column("outcome") == ["lost", "exited", "exited"]
    three.up()


def test_a_spawn_avoids_a_lost_node(three: HostsCluster) -> None:
    job = three.start(*SURVIVORS, CLIENT, "spawn")
    lose_n2(three, job)
    [child] = job.finish().expect(125).report["spawned"]
    assert [rank["code"] for rank in child["ranks"]] == [0, 0]
    assert "n2" not in {rank["host"] for rank in child["ranks"]}
    three.up()


def test_a_pmi_barrier_with_a_lost_member_fails(three: HostsCluster) -> None:
    job = three.start(*SURVIVORS, "bash", "-c", PMI_BARRIER)
    lose_n2(three, job)
    assert job.finish().expect(125).stdout.count("cmd=barrier_out rc=-1") == 2
    three.up()


@pytest.mark.parametrize("daemon", ["controller", "n1"])
def test_a_spawn_completes_through_a_restart(site: Site, gate: Gate, daemon: str) -> None:
    cluster = site.cluster(2, topology=SMALL)
    # The parent waits in MPI_Comm_spawn while its children are held at the gate.
    program = Path("dynamic").resolve()
    program.write_text(f"""#!/bin/bash
        mkdir parent 2>/dev/null || {gate}
        exec -a {program} {mpi_program("dynamic")} "$@"\n""")
    program.chmod(0o755)
    job = cluster.start("-n", 1, program, "spawn", 2)
    gate.wait_for(2)
    cluster.kill(daemon)
    gate.open()
    cluster.up()
    done = job.finish().expect()
    assert done.lines == 2 * ["child world=2 merged=3"] + ["parent world=1 merged=3"]
    assert len(done.report["spawned"]) == 1


def test_a_name_outlasts_a_restart_of_the_controller(site: Site) -> None:
    cluster = site.cluster(1, topology=SMALL)
    job = cluster.start("-n", 1, CLIENT, "lasting-name")
    job.wait_for_stdout("ready")
    cluster.kill("controller")
    Path("go").touch()
    cluster.up()
    assert job.finish().expect().lines == ["later: green", "ready"]


def test_a_request_past_the_limit_is_refused(launcher: Launcher) -> None:
    assert launcher.run("-n", 1, CLIENT, "large-name").expect().lines == ["too large"]


def test_hosts_that_cannot_connect_are_named_and_the_timeout_holds(site: Site) -> None:
    hosts = site.hosts(1)
    hosts.shell("ip rule add ipproto tcp sport 7461 blackhole").expect()
    job = hosts.start("--timeout", 6, "--grace", 0.5, "-n", 1, "echo", "hello")
    job.wait_for_stderr("n1 cannot connect to head at ")
    done = job.finish().expect(124)
    assert ":7461" in done.stderr and "is cut short" in done.stderr


@pytest.mark.parametrize("daemon", ["controller", "n1"])
def test_the_timeout_holds_while_a_daemon_is_suspended(site: Site, gate: Gate, daemon: str) -> None:
    cluster = site.cluster(1, topology=SMALL)
    job = cluster.start("--timeout", 3, "--grace", 0.1, "--display-map", "-n", 1, gate)
    gate.wait_for(1)
    job.wait_for_stderr("n1")
    os.kill(cluster.pid(daemon), signal.SIGSTOP)
    done = job.finish()
    os.kill(cluster.pid(daemon), signal.SIGCONT)
    assert "time limit of 3 s" in done.expect(124).stderr


def test_waiting_jobs_outlast_a_drain_and_an_outage_of_their_only_node(site: Site,
                                                                       gate: Gate) -> None:
    hosts = site.hosts(1, "silence_limit_seconds = 2")
    first = hosts.start(gate)
    gate.wait_for(1)
    second = hosts.start("-n", 1, "echo", "ran")
    second.wait_for_stderr("is waiting")
    hosts.ctl("drain", "n1").expect()
    gate.open()
    first.finish().expect()
    second.wait_for_stderr("n1 is drained")
    hosts.kill("n1")
    hosts.ctl("resume", "n1").expect()
    wait_until(lambda: hosts.nodes()["n1"]["state"] == "down", "n1 to be given up")
    assert second.is_running()
    hosts.up()
    assert second.finish().expect().lines == ["ran"]
