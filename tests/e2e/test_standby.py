"""Two controllers on PostgreSQL. scripts/chaos --standby does the like under load."""

import os
import signal
from pathlib import Path

import pytest

from harness import Gate, Site, mpi_program, need_root, synthetic_topology, wait_until
from harness.cluster import CONTROLLER
from harness.standby import StandbyCluster, needs_postgresql

pytestmark = needs_postgresql


@pytest.fixture
def pair(site: Site, folder: Path) -> StandbyCluster:
    need_root("to make hosts in network namespaces")
    machine = synthetic_topology(folder / "machine.xml", "core:2 pu:1")
    return site.start(StandbyCluster(site.folder(), 2, "", f'topology = "{machine}"'))


def epoch(pair: StandbyCluster) -> int:
    return int(pair.database.ask("SELECT epoch FROM controller"))


def test_a_controller_that_wakes_neither_writes_nor_commands(pair: StandbyCluster,
                                                             gate: Gate) -> None:
    serving, standby = pair.roles()
    before = epoch(pair)
    running = pair.start("-ppn", 1, gate, mpi_program(), "init", "world", "finalize")
    gate.wait_for(2)
    os.kill(pair.pid(serving), signal.SIGSTOP)
    # This request waits in the suspended controller's socket. The nodes would wait 15 s for that.
    new = pair.run("-ppn", 1, "sh", "-c", "echo $RANKD_CPUS | tee -a runs").expect()
    assert new.lines == ["1", "1"] and epoch(pair) > before
    assert "has taken over" in pair.log("n1")
    os.kill(pair.pid(serving), signal.SIGCONT)
    pair.wait_for_log("this controller stops serving", serving)
    assert pair.roles() == (standby, serving)
    gate.open()
    assert sum("size=2" in line for line in running.finish().expect().lines) == 2
    assert len(pair.jobs()) == 2 and Path("runs").read_text() == "1\n1\n"

    # The first takes over again, with what the other has stored.
    pair.kill(standby)
    wait_until(lambda: pair.run("-n", 1, "true").code == 0, "the next takeover")
    assert [job["job"] for job in pair.jobs()] == ["1", "2", "3"]
    pair.up()


def test_a_controller_that_reaches_only_the_database_hands_over(pair: StandbyCluster,
                                                                gate: Gate) -> None:
    serving, standby = pair.roles()
    running = pair.start("-ppn", 1, gate, "sh", "-c", "echo went on; exit 3")
    gate.wait_for(2)
    pair.set_routes_to_nodes(serving, work=False)
    pair.wait_for_log("3 hosts reach a standby, and only 1 reach this one", serving)
    pair.wait_for_log("now serves", standby)
    gate.open()
    done = running.finish().expect(3)
    assert done.lines == 2 * ["went on"] and done.column("code") == [3, 3]
    assert pair.roles() == (standby, serving)
    assert [pair.log(each).count("now serves") for each in (serving, standby)] == [1, 1]
    pair.set_routes_to_nodes(serving, work=True)


def test_while_the_database_is_down_jobs_go_on_and_new_ones_are_refused(pair: StandbyCluster,
                                                                        gate: Gate) -> None:
    running = pair.start("-ppn", 1, gate, "sh", "-c", "echo went on; exit 3")
    gate.wait_for(2)
    pair.database.crash()
    wait_until(lambda: "cannot use its database" in pair.ctl("nodes").stderr, "the reason")
    assert "PostgreSQL" in pair.run("-n", 1, "touch", "ran").expect(125).stderr
    gate.open()
    running.wait_for_stdout("went on", 2)
    pair.up()
    assert running.finish().expect(3).column("code") == [3, 3]
    assert len(pair.jobs()) == 1 and not Path("ran").exists()


def test_a_commit_checks_the_epoch(pair: StandbyCluster) -> None:
    serving, _ = pair.roles()
    pair.database.ask("UPDATE controller SET epoch = epoch + 1")
    assert pair.run("-n", 1, "sh", "-c", "echo ran >>runs; cat runs").expect().stdout == "ran\n"
    assert "starts again: another controller has taken over" in pair.log(serving)


def test_a_bad_database_is_named_without_its_password(site: Site) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    cluster.configure(CONTROLLER, database="hots=db password=secret")
    config = cluster.file(CONTROLLER, "toml")
    check = cluster.spawn("rankctld", "--check-config", "--config", config)
    complaint = check.finish().expect(78).stderr
    assert "database must be a connection string" in complaint and "secret" not in complaint
