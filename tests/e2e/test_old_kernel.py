"""Jobs work as on RHEL 8's kernel: with no pidfds, no close_range, and cgroups of version 1."""

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import (Gate, HostsCluster, Launcher, PersonalCluster, Site, ids, is_alive,
                     mpi_program, synthetic_topology)
from harness.bare_hosts import BareHosts
from harness.cgroups import MOUNT, cgroup_v1, own_cgroup
from harness.launcher import Word

OLD_KERNEL: list[Word] = [mpi_program("forbid"), "new-calls"]
WORLD = ("init", "world", "finalize")
PMI_FD = "10"
# It starts a process that leaves the rank's session, and prints that one's pid.
LEAVE_STRAY = "setsid sleep 600 >/dev/null 2>&1 & echo $!"


class OldShell(Launcher):
    def _entry(self) -> list[Word]:
        return OLD_KERNEL


class OldCluster(PersonalCluster):
    """The daemons inherit the filter from rankctl."""

    def _entry(self) -> list[Word]:
        return OLD_KERNEL


class OldHosts(HostsCluster):
    def _entry_to(self, daemon: str) -> list[Word]:
        return [*super()._entry_to(daemon), *OLD_KERNEL]


@pytest.fixture
def standalone(site: Site) -> Iterator[Launcher]:
    shell = OldShell(site.folder())
    yield shell
    assert shell.leftovers() == []


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    folder = site.folder()
    machine = synthetic_topology(folder / "machine.xml", "core:2 pu:1")
    return site.start(OldCluster(folder, 2, "--topology", machine))


def test_ranks_start_without_pidfds_and_hold_only_their_own_descriptors(launcher: Launcher) -> None:
    refused = launcher.run("-n", 1, sys.executable, "-c", "import os; os.pidfd_open(os.getpid())")
    assert "Function not implemented" in refused.expect(1).stderr
    job = launcher.run("-n", 4, "sh", "-c", "ls /proc/$$/fd; true").expect()
    assert job.lines == sorted(4 * ["0", "1", "2", PMI_FD])


def test_mpi_programs_form_a_world(launcher: Launcher, steps: Path) -> None:
    assert launcher.run("-n", 4, steps, *WORLD).expect().stdout.count("size=4 sum=6") == 4


def test_many_ranks_each_have_their_exit_code(standalone: Launcher) -> None:
    job = standalone.run("-n", 100, "sh", "-c", "exit $RANKD_RANK").expect(1)
    assert job.column("code") == list(range(100))


def test_a_crash_is_the_cause_and_ends_the_rest(launcher: Launcher, gate: Gate) -> None:
    job = launcher.start("-n", 4, "sh", "-c", f"{LEAVE_STRAY}; exec {gate}")
    os.kill(gate.wait_for(4)[2], signal.SIGKILL)
    ended = job.finish().expect(137)
    assert ended.column("outcome") == ["stopped", "stopped", "signaled", "stopped"]
    assert len(ended.lines) == 4 and not any(is_alive(int(pid)) for pid in ended.lines)


def test_a_job_survives_a_restart_of_every_daemon(cluster: PersonalCluster, gate: Gate) -> None:
    job = cluster.start("-n", 4, "sh", "-c", f"{gate}; echo $RANKD_RANK; exit $RANKD_RANK")
    gate.wait_for(4)
    cluster.kill(*cluster.daemons)
    cluster.up()
    gate.open()
    ended = job.finish().expect(1)
    assert ended.column("code") == [0, 1, 2, 3] and ended.lines == ["0", "1", "2", "3"]


@pytest.mark.parametrize("restart", [False, True], ids=["own", "adopted"])
def test_a_killed_shepherd_leaves_nothing(cluster: PersonalCluster, gate: Gate,
                                          restart: bool) -> None:
    job = cluster.start("--host", "n2:2", "-n", 2, "sh", "-c", f"{LEAVE_STRAY}; exec {gate}")
    gate.wait_for(2)
    job.wait_for_stdout("\n", count=2)
    if restart:
        cluster.kill("n2")
        cluster.up()
    os.kill(cluster.shepherds("n2")[0].pid, signal.SIGKILL)
    ended = job.finish().expect(125)
    assert ended.column("outcome") == ["lost", "lost"]
    assert not any(is_alive(int(pid)) for pid in ended.lines)


def test_down_ends_the_jobs_of_dead_daemons(cluster: PersonalCluster, gate: Gate) -> None:
    cluster.detach("-n", 4, gate)
    ranks = gate.wait_for(4)
    cluster.kill("n1")
    cluster.down()
    assert not any(map(is_alive, ranks.values()))
    cluster.up()


def test_rankrun_brings_its_own_daemons(site: Site) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        job = hosts.run("--rsh", "rsh", "-H", "n1,n2", "-n", 2, mpi_program(), "run=hostname",
                        *WORLD, prefix=OLD_KERNEL).expect()
        assert job.lines[:2] == ["n1", "n2"] and job.stdout.count("size=2 sum=1") == 2
        failed = hosts.run("--rsh", "false", "-H", "n1", "-n", 1, "true", prefix=OLD_KERNEL)
        assert "exited with code 1" in failed.expect(125).stderr


@pytest.fixture(params=["pids", "cpuset"])
def cgroup(site: Site, request: pytest.FixtureRequest) -> Iterator[Path]:
    """A new one of version 1, under the one that we are in. It has no cgroup.kill."""
    with cgroup_v1(request.param) as made:
        yield made


def test_nothing_outlives_a_jobs_cgroup_of_version_1(site: Site, cgroup: Path, gate: Gate) -> None:
    hosts = site.start(OldHosts(site.folder(), 1, node_settings=f'cgroup = "{cgroup}"'))
    # With no environment and a session of its own, only its cgroup tells whose it is.
    job = hosts.start("-n", 1, "--bind-to", "core", "sh", "-c",
                      f"env -i {LEAVE_STRAY}; exec {gate}")
    rank = gate.wait_for(1)[0]
    job.wait_for_stdout("\n")
    stray = job.stdout.strip()
    [home] = [path.parent for path in cgroup.glob("*/*/cgroup.procs")
              if stray in path.read_text().split()]
    cpus = MOUNT / "cpuset" / own_cgroup("cpuset", rank) / "cpuset.cpus"
    assert cpus.parent.name == home.name
    assert ids(cpus.read_text().strip()) == os.sched_getaffinity(rank)

    hosts.kill("n1")
    hosts.up()
    os.kill(hosts.shepherds("n1")[0].pid, signal.SIGKILL)
    assert job.finish().expect(125).column("outcome") == ["lost"]
    assert not is_alive(int(stray)) and not home.exists() and not cpus.exists()
    hosts.kill(*hosts.daemons, number=signal.SIGTERM)
