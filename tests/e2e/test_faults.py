"""Links, nodes, shepherds and disks fail, and the user is told the truth."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import (LIMIT, Cluster, Gate, PersonalCluster, Running, Site, is_alive, mpi_program,
                     need_root, product, wait_until)
from harness.api import controller_address, open_channel, refusal
from harness.sanitizers import SANITIZER, THREAD


@pytest.fixture
def lone(site: Site) -> PersonalCluster:
    """A cluster of one node, for this test alone."""
    return site.cluster(1, topology="package:1 core:4 pu:1")


def test_a_link_cut_until_the_job_stalls_loses_nothing(site: Site, gate: Gate) -> None:
    hosts = site.hosts(2)
    job = hosts.start("-n", 2, "-ppn", 1, "--tag-output", mpi_program(), f"run={gate}",
                      "run=stdbuf -oL seq 20000", "init", "world", "finalize", "1@exit=7")
    gate.wait_for(2)
    # Nodes batch their reports, so a rank can be at the gate before the controller knows of it.
    wait_until(lambda: all(rank.get("pid") for rank in hosts.show("1")["ranks"]), "the starts")
    hosts.cut("n2")
    gate.open()
    job.wait_for_stderr("to reach MPI_Init")
    assert job.is_running()
    hosts.mend("n2")
    done = job.finish().expect(7)
    assert done.column("code") == [0, 7]
    by_tag: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        tag, _, text = line.rpartition(":")
        by_tag.setdefault(tag, []).append(text.strip())
    numbers = list(map(str, range(1, 20_001)))
    assert [lines[:-1] == numbers and "size=2 sum=1" in lines[-1]
            for lines in by_tag.values()] == [True, True]


def test_a_silent_node_is_given_up_and_cleaned_before_it_is_used_again(site: Site,
                                                                       gate: Gate) -> None:
    hosts = site.hosts(2, "silence_limit_seconds = 5")
    job = hosts.start("-n", 2, "-ppn", 1, gate)
    leftover = gate.wait_for(2)[1]
    hosts.cut("n2")
    done = job.finish().expect(125)
    assert done.column("outcome") == ["stopped", "lost"]
    assert "n2 was silent" in done.stderr
    assert hosts.nodes()["n2"]["state"] == "down"
    assert "down" in hosts.run("-H", "n2", "true").expect(125).stderr
    assert is_alive(leftover)

    # This makes the leftover slow to go, so that a new job would overtake it if it could.
    os.kill(hosts.shepherds("n2")[0].pid, signal.SIGSTOP)
    hosts.mend("n2")
    hosts.up()
    look = f"cat /proc/{leftover}/cmdline 2>/dev/null; echo looked"
    assert hosts.run("-H", "n2", "-n", 1, "sh", "-c", look).expect().lines == ["looked"]
    assert [rank["outcome"] for rank in hosts.show("1")["ranks"]] == ["stopped", "lost"]


@contextlib.contextmanager
def bystander(site: Site, cluster: Cluster) -> Iterator[None]:
    """An MPI job that runs on the same node throughout, and another that starts afterwards."""
    gate = site.gate()
    job = cluster.start("-n", 2, mpi_program(), "init", f"run={gate}", "world", "finalize")
    gate.wait_for(2)
    yield
    gate.open()
    again = cluster.start("-n", 2, mpi_program(), "init", "world", "finalize")
    for each in job, again:
        assert each.finish().expect().stdout.count("size=2 sum=1") == 2


def test_a_killed_shepherd_loses_only_its_own_unfinished_ranks(site: Site, lone: PersonalCluster,
                                                               gate: Gate) -> None:
    job = lone.start("-n", 1, "sh", "-c", "exit 3", ":", "-n", 1, gate)
    rank = gate.wait_for(1)[1]
    wait_until(lambda: "code" in lone.show("1")["ranks"][0], "rank 0 to exit")
    (shepherd,) = lone.shepherds("n1")
    with bystander(site, lone):
        os.kill(shepherd.pid, signal.SIGKILL)
        done = job.finish().expect(125)
    assert done.column("outcome") == ["exited", "lost"]
    assert "shepherd was killed by SIGKILL" in done.stderr
    assert not is_alive(rank)


def test_a_job_whose_shepherd_hangs_can_be_cancelled(site: Site, lone: PersonalCluster,
                                                     gate: Gate) -> None:
    job = lone.start("-n", 2, "--grace", 0, gate)
    ranks = gate.wait_for(2)
    os.kill(lone.shepherds("n1")[0].pid, signal.SIGSTOP)
    with bystander(site, lone):
        lone.ctl("cancel", 1).expect()
        done = job.finish().expect(128 + signal.SIGTERM)
    assert done.column("outcome") == ["lost"] * 2
    assert "shepherd hung" in done.report["ranks"][0]["detail"]
    assert not any(map(is_alive, ranks.values()))


def check_that_only_it_is_stuck_and_cancel(site: Site, lone: PersonalCluster,
                                           job: Running) -> None:
    with bystander(site, lone):
        pass
    lone.ctl("cancel", 1).expect()
    done = job.finish().expect(128 + signal.SIGTERM)
    assert done.stdout == ""
    assert done.column("outcome") == ["stopped"] * 2
    assert done.column("phase") == ["unconnected"] * 2


def test_a_job_that_stalls_its_pmix_server_can_be_cancelled(site: Site, lone: PersonalCluster,
                                                            gate: Gate) -> None:
    # OpenPMIx waits for the rest of a greeting, and serves nobody else meanwhile.
    stall = 'exec 9<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; printf x >&9'
    job = lone.start("-n", 2, "bash", "-ec",
                     f"{stall}; exec {gate} {mpi_program()} init world finalize")
    gate.wait_for(2)
    gate.open()
    check_that_only_it_is_stuck_and_cancel(site, lone, job)


@pytest.fixture
def disguise() -> str:
    """A rank under this command offers no credential, so PMIx refuses it."""
    return "env PMIX_MCA_psec=none PMIX_SECURITY_MODE=none"


def test_a_rank_that_its_pmix_server_refuses_fails_only_its_own_job(
        site: Site, lone: PersonalCluster, disguise: str) -> None:
    # Open MPI 5 would try again by itself, so this is a bare PMIx client.
    steps = mpi_program().with_name("pmix_client"), "event"
    with bystander(site, lone):
        done = lone.run("-n", 1, *steps, ":", "-n", 1, *disguise.split(), *steps).expect(1)
    assert done.column("outcome") == ["stopped", "missed-wireup"]
    assert done.report["cause"]["rank"] == 1 and done.stdout == ""


@pytest.mark.skipif(SANITIZER == THREAD, reason="it provokes a use after free inside OpenPMIx")
def test_a_job_whose_pmix_server_hangs_after_a_refusal_can_be_cancelled(
        site: Site, lone: PersonalCluster, gate: Gate, disguise: str) -> None:
    # When the refused rank comes again, OpenPMIx's thread waits for a lock that it has freed.
    steps = f"{mpi_program().with_name('pmix_client')} event"
    twice = f"{disguise} {steps} || echo it was refused >&2; exec {steps}"
    job = lone.start("-n", 1, "sh", "-c", twice, ":", "-n", 1, gate, *steps.split())
    gate.wait_for(1)
    job.wait_for_stderr("it was refused")
    (shepherd,) = lone.shepherds("n1")
    wait_until(lambda: any("futex" in path.read_text()
                           for path in Path(f"/proc/{shepherd.pid}/task").glob("*/wchan")),
               "the PMIx server to hang")
    gate.open()
    check_that_only_it_is_stuck_and_cancel(site, lone, job)


class SmallDisk:
    """Moves a daemon's state folder to a file system of its own."""

    def __init__(self, cluster: Cluster, daemon: str) -> None:
        self.folder = cluster.state_dir(daemon)
        cluster.kill(daemon, number=signal.SIGTERM)
        old = self.folder.rename(self.folder.with_suffix(".old"))
        self.folder.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", self.folder], check=True)
        shutil.copytree(old, self.folder, dirs_exist_ok=True)
        cluster.up()

    def fill(self) -> None:
        with pytest.raises(OSError) as failure:
            (self.folder / "filler").write_bytes(bytes(9 << 20))
        assert failure.value.errno == errno.ENOSPC

    def free(self) -> None:
        (self.folder / "filler").unlink()


@pytest.fixture
def disk(site: Site, lone: PersonalCluster, request: pytest.FixtureRequest) -> Iterator[SmallDisk]:
    need_root("to mount a small file system")
    disk = SmallDisk(lone, request.param)
    yield disk
    try:
        site.wait_until_clean()
        lone.kill(*lone.daemons, number=signal.SIGTERM)
    finally:
        subprocess.run(["umount", "--lazy", disk.folder], check=True)


@pytest.mark.parametrize("disk", ["controller"], indirect=True)
def test_a_controller_with_a_full_disk_says_so_and_catches_up(lone: PersonalCluster, gate: Gate,
                                                              disk: SmallDisk) -> None:
    job = lone.start("-n", 2, gate, "sh", "-c", "echo bye; exit $RANKD_RANK")
    gate.wait_for(2)
    disk.fill()
    gate.open()
    job.wait_for_stderr("disk is full")
    refused = lone.run("-n", 1, "touch", "ran").expect(125)
    assert "cannot write its store" in refused.stderr and "disk is full" in refused.stderr
    # What it has only in memory was never acknowledged, so the node still has it too.
    lone.kill("controller")
    disk.free()
    lone.up()
    done = job.finish().expect(1)
    assert (done.lines, done.column("code")) == (["bye"] * 2, [0, 1])

    disk.fill()
    # The store reuses the room that it has before it needs more.
    wait_until(lambda: "disk is full" in lone.ctl("drain", "n1").stderr + lone.ctl(
        "resume", "n1").stderr, "the store to run out of room")
    disk.free()
    wait_until(lambda: lone.ctl("resume", "n1").code == 0, "the controller to recover by itself")
    assert not Path("ran").exists()


@pytest.mark.parametrize("disk", ["n1"], indirect=True)
def test_a_node_with_a_full_disk_refuses_new_jobs_and_reports_the_others(
        lone: PersonalCluster, gate: Gate, disk: SmallDisk) -> None:
    # Their exits need more than the journal's last page.
    size = 150
    job = lone.start("-n", size, "--oversubscribe", gate, "sh", "-c", "exit $RANKD_RANK")
    gate.wait_for(size)
    disk.fill()
    refused = lone.run("-n", 1, "--if-busy", "share", "touch", "ran").expect(125)
    assert "n1" in refused.stderr and "No space left on device" in refused.stderr
    # When rankd looks again, the shepherd is gone and its last words are unread.
    (shepherd,) = lone.shepherds("n1")
    os.kill(lone.pid("n1"), signal.SIGSTOP)
    gate.open()
    wait_until(lambda: not is_alive(shepherd.pid), "the shepherd to end")
    os.kill(lone.pid("n1"), signal.SIGCONT)
    assert job.finish().expect(1).column("code") == list(range(size))
    assert not Path("ran").exists()
    disk.free()

    # The default limit on spools would stop it before the disk is full.
    lone.restart("n1", spool_total_limit_bytes=1 << 30)
    flood = lone.detach("-n", 1, "head", "-c", "20M", "/dev/zero")
    assert lone.ctl("wait", flood).code == 125
    assert "No space left on device" in lone.show(flood)["message"]


@pytest.mark.parametrize("daemon", ["controller", "n1"])
def test_a_second_daemon_on_a_state_folder_is_refused(cluster: PersonalCluster,
                                                      daemon: str) -> None:
    program = product("rankctld" if daemon == "controller" else "rankd")
    second = cluster.spawn(program, "--config", cluster.file(daemon, "toml")).finish().expect(1)
    assert f"already using the state folder {cluster.state_dir(daemon)}" in second.stderr
    assert cluster.run("-n", 1, "echo", "fine").expect().lines == ["fine"]


def test_a_node_with_another_protocol_is_refused(cluster: PersonalCluster) -> None:
    # FromNode { hello { version: 99 } }
    hello = bytes.fromhex("1202 0863")
    keys = cluster.dir / "certs/node/n2"
    with open_channel(controller_address(cluster), keys / "authority.pem",
                      keys / "node.pem") as channel:
        connect = channel.stream_stream("/rankd.wire.Control/Connect")
        assert "speaks protocol 99" in refusal(connect, iter([hello]), timeout=LIMIT)
    assert cluster.run("-H", "n2", "-n", 1, "echo", "fine").expect().lines == ["fine"]
