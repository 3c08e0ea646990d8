"""Backups, restores, moves between the two stores, and numbers that never come back."""

import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from harness import Finished, Gate, PersonalCluster, Site, need_root, wait_until
from harness.api import Api, refusal
from harness.cluster import CONTROLLER
from harness.standby import Postgres, needs_postgresql


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(1, topology="core:2 pu:1")


def rankctld(cluster: PersonalCluster, *args: str) -> Finished:
    return cluster.spawn("rankctld", "--config", cluster.file(CONTROLLER, "toml"), *args).finish()


def number_of_a_job(cluster: PersonalCluster) -> int:
    return int(cluster.run("-n", 1, "printenv", "RANKD_JOB").expect().stdout)


def lose_head_node(cluster: PersonalCluster) -> None:
    cluster.kill(CONTROLLER)
    shutil.rmtree(cluster.state_dir(CONTROLLER))


def test_a_backup_under_load_is_whole(cluster: PersonalCluster) -> None:
    sweep = cluster.start("--array", "1-100000", "true", env={"BULK": "x" * 100_000})
    cluster.wait_for_log("ended with exit", count=30)
    cluster.ctl("backup", "copy.db").expect()
    sweep.signal(15)
    sweep.finish()
    assert [path.name for path in Path().iterdir()] == ["copy.db"]
    assert Path("copy.db").stat().st_mode & 0o777 == 0o600
    with sqlite3.connect("copy.db") as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        [(ended,)] = copy.execute("SELECT count(*) FROM jobs WHERE ended_ns")
    assert "cannot open" in cluster.ctl("backup", "no/such/folder").expect(125).stderr
    lose_head_node(cluster)
    rankctld(cluster, "--import", "copy.db").expect()
    cluster.up()
    wait_until(lambda: not cluster.jobs("--active"), "the backup's jobs to end")
    assert len(cluster.jobs("--state", "succeeded")) == ended >= 28


def test_a_restore_repeats_no_number_and_no_job(cluster: PersonalCluster, gate: Gate) -> None:
    api = Api(cluster)
    events = api.WatchCluster()
    lasting = cluster.detach("-n", 1, gate, "echo", "went on")
    holder = cluster.detach("-n", 1, "sleep", 600)
    queued = cluster.detach("-n", 1, "sh", "-c", "echo ran >>runs")
    wait_until(lambda: all(rank.get("pid") for rank in cluster.show(lasting)["ranks"]), "its start")
    cluster.ctl("backup", "copy.db").expect()
    cluster.ctl("cancel", holder).expect()
    highest = number_of_a_job(cluster)
    allocation = api.allocate({"name": "n1", "cpus": "1"})
    seen = next(event.offset for event in events if event.HasField("allocation"))

    assert "already using" in rankctld(cluster, "--import", "copy.db").expect(1).stderr
    cluster.kill(CONTROLLER)
    assert "is in use already" in rankctld(cluster, "--import", "copy.db").expect(1).stderr
    shutil.rmtree(cluster.state_dir(CONTROLLER))
    Path("junk").write_text("not a database\n" * 100)
    for name, complaint in ("junk", "not a database"), ("none", "cannot open none"):
        assert complaint in rankctld(cluster, "--import", name).expect(1).stderr
    # No node is there to remember.
    cluster.kill("n1")
    (cluster.state_dir("n1") / "numbers").unlink()
    rankctld(cluster, "--import", "copy.db").expect()
    cluster.up()
    assert number_of_a_job(cluster) > highest
    assert "restored from a backup" in cluster.ctl("wait", queued).expect(125).stderr
    assert Path("runs").read_text() == "ran\n"
    api = Api(cluster)
    assert api.allocate({"name": "n1", "cpus": "1"}) > allocation
    assert refusal(api.WatchCluster, offset=seen + 1).startswith("OUT_OF_RANGE")
    gate.open()
    assert cluster.ctl("attach", lasting).expect().stdout == "went on\n"
    # The jump comes once.
    before = number_of_a_job(cluster)
    cluster.restart(CONTROLLER)
    assert number_of_a_job(cluster) == before + 1


@pytest.mark.parametrize("witness", ["n1", CONTROLLER])
@pytest.mark.parametrize("older", [None, "older"])
def test_one_witness_shows_that_the_store_was_lost_or_replaced(
        cluster: PersonalCluster, witness: str, older: str | None) -> None:
    state = cluster.state_dir(CONTROLLER)
    number_of_a_job(cluster)
    cluster.kill(CONTROLLER)
    shutil.copytree(state, "older")
    cluster.up()
    assert [number_of_a_job(cluster) for _ in range(2)] == [2, 3]
    cluster.kill(CONTROLLER, "n1")
    for path in state.glob("rankctld.db*"):
        path.unlink()
    for path in Path(older or "none").glob("rankctld.db*"):
        shutil.copy(path, state)
    (cluster.state_dir("n1" if witness == CONTROLLER else CONTROLLER) / "numbers").unlink()
    cluster.up()
    assert number_of_a_job(cluster) > 3
    assert "the store lacks a part of the cluster's past" in cluster.log()


def test_the_numbers_of_another_cluster_change_nothing(cluster: PersonalCluster) -> None:
    numbers = cluster.state_dir("n1") / "numbers"
    events = Api(cluster).WatchCluster()
    offset = next(events).offset
    own = numbers.read_text().split()[3]
    authority = own.split("/")[0]
    # The last two are of a cluster with the same authority, and of the release that named none.
    for job, name in enumerate(["0123456789abcdef/0123456789abcdef", f"{authority}/0123", ""], 1):
        cluster.kill("n1")
        numbers.write_text(f"5000 5000 1 {name}\n")
        cluster.up()
        assert number_of_a_job(cluster) == job
        assert numbers.read_text().split()[::3] == [str(job), own]
    assert next(Api(cluster).WatchCluster(offset=offset)).offset == offset


@pytest.mark.parametrize("witness", ["n1", CONTROLLER])
def test_numbers_that_name_no_cluster_still_show_a_lost_store(cluster: PersonalCluster,
                                                              witness: str) -> None:
    cluster.kill("n1")
    lose_head_node(cluster)
    cluster.state_dir(CONTROLLER).mkdir()
    (cluster.state_dir(witness) / "numbers").write_text(f"{7:20} {0:20} {time.time_ns():20}\n")
    cluster.up()
    assert number_of_a_job(cluster) > 7


@needs_postgresql
def test_a_store_moves_to_postgresql_and_back_under_its_jobs(site: Site, cluster: PersonalCluster,
                                                             gate: Gate) -> None:
    need_root("to have a loopback of its own")
    database = Postgres(cluster, site.folder() / "postgres", "127.0.0.1")
    database.start()
    number_of_a_job(cluster)
    running = cluster.start("-n", 2, gate, "echo", "went on")
    gate.wait_for(2)
    queued = cluster.detach("-n", 1, "true")
    history = cluster.jobs("--all")

    cluster.kill(CONTROLLER)
    cluster.configure(CONTROLLER, database=database.connection)
    rankctld(cluster, "--import", str(cluster.state_dir(CONTROLLER) / "rankctld.db")).expect()
    cluster.up()
    assert cluster.jobs("--all") == history and database.ask("SELECT count(*) FROM jobs") == "3\n"
    assert "stop every rankctld" in rankctld(cluster, "--export", "moved.db").expect(1).stderr
    cluster.ctl("backup", "copy.db").expect()
    with sqlite3.connect("copy.db") as copy:
        assert copy.execute("SELECT count(*) FROM jobs").fetchone() == (3,)

    cluster.kill(CONTROLLER)
    wait_until(lambda: rankctld(cluster, "--export", "moved.db").code == 0, "the lock to be free")
    assert "exists" in rankctld(cluster, "--export", "moved.db").expect(1).stderr
    database.crash()
    shutil.rmtree(cluster.state_dir(CONTROLLER))
    cluster.configure(CONTROLLER, database="")
    rankctld(cluster, "--import", "moved.db").expect()
    cluster.up()
    gate.open()
    assert running.finish().expect().lines == ["went on"] * 2
    cluster.ctl("wait", queued).expect()
    assert number_of_a_job(cluster) == 4
