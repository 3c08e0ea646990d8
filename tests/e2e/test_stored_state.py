"""The daemons open what an earlier release stored, and never make a status out of damage."""

import contextlib
import re
import signal
import sqlite3
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import SOURCE, Gate, PersonalCluster, Site, is_alive, product, wait_until
from harness.api import Api
from harness.standby import Postgres, needs_postgresql

FIXTURES = SOURCE / "tests/fixtures"


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(1, topology="package:1 core:2 pu:1")


def store_of(cluster: PersonalCluster) -> Path:
    return cluster.state_dir("controller") / "rankctld.db"


def run_sql(cluster: PersonalCluster, script: str) -> None:
    with contextlib.closing(sqlite3.connect(store_of(cluster))) as store:
        store.executescript(script)


def install_store(cluster: PersonalCluster, fixture: str = "store-1.sql") -> None:
    cluster.kill(*cluster.daemons, number=signal.SIGTERM)
    for path in cluster.state_dir("controller").glob("rankctld.db*"):
        path.unlink()
    run_sql(cluster, (FIXTURES / fixture).read_text())


def install_job_folder(cluster: PersonalCluster) -> Path:
    folder = cluster.state_dir("n1") / "jobs/rankd-fixture"
    folder.mkdir()
    for line in (FIXTURES / "job-folder-1.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, content = line.split()
            (folder / name).write_bytes(bytes.fromhex(content))
    namespace = re.findall(rb"rankd-[0-9a-f]{32}", (folder / "launch").read_bytes())[0].decode()
    (cluster.state_dir("n1") / "spool" / namespace).hardlink_to(folder / "spool")
    return folder


def refusal_of_controller(cluster: PersonalCluster) -> str:
    started = cluster.spawn(product("rankctld"), "--config", cluster.file("controller", "toml"))
    return started.finish().expect(1).stderr


def test_a_store_and_a_job_folder_of_format_1(cluster: PersonalCluster) -> None:
    install_store(cluster)
    install_job_folder(cluster)
    cluster.up()
    assert cluster.ctl("attach", 2).expect(5).lines == ["rank 0", "rank 1"]
    assert [rank["code"] for rank in cluster.show("2")["ranks"]] == [5, 6]
    assert cluster.nodes()["n1"]["drain_reason"] == "a new fan"
    cluster.ctl("resume", "n1").expect()
    assert cluster.run("-n", 2, "true").expect().report["job"] == "3"


def test_the_encrypted_variables_of_format_2(cluster: PersonalCluster) -> None:
    install_store(cluster, "store-2.sql")
    cluster.start_daemon("controller")
    cluster.wait_for_log("listening on", count=2)
    assert b"TOKEN=fixture" in next(Api(cluster).WatchJob(job=1)).submitted.spec.environment
    cluster.up()
    assert "no record of the job" in cluster.ctl("wait", 1).expect(125).stderr


def test_an_ended_job_of_format_1(cluster: PersonalCluster) -> None:
    install_store(cluster)
    # Otherwise its age would soon have it forgotten.
    run_sql(cluster, f"UPDATE jobs SET ended_ns = {2 ** 62} WHERE id = 1")
    cluster.up()
    report = cluster.show("1")
    assert (report["exit_code"], [rank["code"] for rank in report["ranks"]]) == (3, [0, 3])
    assert "no record of the job" in cluster.ctl("wait", 2).expect(125).stderr


@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgresql", marks=needs_postgresql)])
def test_environments_of_format_1_stay_until_they_are_erased(site: Site, cluster: PersonalCluster,
                                                             store: str) -> None:
    variable = b"RANKD_SOCKET=/run/rankd/rankd.sock"
    install_store(cluster)
    run_sql(cluster, f"UPDATE jobs SET ended_ns = {2 ** 62} WHERE id = 1")
    database = Postgres(cluster, site.folder() / "postgres")
    files = cluster.state_dir("controller")
    if store == "postgresql":
        database.start()
        cluster.configure("controller", database=database.connection)
        cluster.spawn("rankctld", "--config", cluster.file("controller", "toml"), "--import",
                      store_of(cluster)).finish().expect()
        with contextlib.closing(sqlite3.connect(store_of(cluster))) as source:
            assert source.execute("PRAGMA user_version").fetchone() == (1,)
        database.ask("ANALYZE; CHECKPOINT")
        files = database.data / "base"
    cluster.up()
    api = Api(cluster)

    def environment(job: int) -> list[bytes]:
        return list(next(api.WatchJob(job=job)).submitted.spec.environment)

    def is_in_a_file() -> bool:
        for path in files.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                if variable in path.read_bytes():
                    return True
        return False

    # Job 2 was running, and ends under this release.
    cluster.ctl("wait", 2).expect(125)
    before = cluster.show("1")
    assert environment(2) == [] and variable in environment(1) and is_in_a_file()
    assert cluster.ctl("erase-environments").expect().stdout == "erased the environments of 1 job\n"
    assert environment(1) == [] and not is_in_a_file() and cluster.show("1") == before
    assert "of 0 jobs" in cluster.ctl("erase-environments").expect().stdout
    if store == "postgresql":
        cluster.restart("controller", database="")
        database.crash()


def test_a_journal_that_was_cut_short_loses_only_its_last_rank(cluster: PersonalCluster) -> None:
    install_store(cluster)
    journal = install_job_folder(cluster) / "journal"
    # The last entry, which says that the shepherd has cleaned up, has 6 bytes.
    journal.write_bytes(journal.read_bytes()[:-7])
    cluster.up()
    cluster.ctl("wait", 2).expect(125)
    assert sorted(rank["outcome"] for rank in cluster.show("2")["ranks"]) == ["exited", "lost"]


def end_a_job_unheard(cluster: PersonalCluster, gate: Gate) -> Path:
    """Gives the journal of job 1, whose rank exited with 77 while its rankd was away."""
    cluster.detach("-n", 1, "sh", "-c", f"{gate}; exit 77")
    gate.wait_for(1)
    (shepherd,) = cluster.shepherds("n1")
    cluster.kill("n1")
    gate.open()
    wait_until(lambda: not is_alive(shepherd.pid), "the shepherd's exit")
    return Path(shepherd.argv[2], "journal")


@pytest.mark.parametrize("damage", [
    # RankEnd.outcome and code are fields 2 and 3.
    lambda whole: whole.replace(b"\x10\x01\x18\x4d", b"\x10\x01\x18\x00"),
    lambda whole: b"\xff" * len(whole),
], ids=["exit code", "everything"])
def test_a_damaged_journal_gives_no_status_and_no_second_run(
        cluster: PersonalCluster, gate: Gate, damage: Callable[[bytes], bytes]) -> None:
    journal = end_a_job_unheard(cluster, gate)
    journal.write_bytes(damage(journal.read_bytes()))
    cluster.up()
    assert "its journal is damaged" in cluster.ctl("wait", 1).expect(125).stderr
    assert [rank["outcome"] for rank in cluster.show("1")["ranks"]] == ["lost"]


def test_a_journal_of_format_1_with_checksums(cluster: PersonalCluster) -> None:
    install_store(cluster)
    sealed = (FIXTURES / "journal-1.txt").read_text().splitlines()[-1]
    (install_job_folder(cluster) / "journal").write_bytes(bytes.fromhex(sealed))
    cluster.up()
    cluster.ctl("wait", 2).expect(5)
    assert [rank["code"] for rank in cluster.show("2")["ranks"]] == [5, 6]


@pytest.mark.parametrize(("script", "complaint"), [
    ("PRAGMA user_version = 3", "has format 3, from a newer release"),
    ("PRAGMA application_id = 7", "is not a rankctld database"),
    ("DELETE FROM events WHERE job = 2 AND position = 1", "job 2 lacks some of its events"),
    ("UPDATE events SET event = substr(event, 2) WHERE job = 2", "fails its checksum"),
], ids=["newer", "foreign", "missing", "altered"])
def test_a_store_that_cannot_be_trusted_is_refused(cluster: PersonalCluster, script: str,
                                                   complaint: str) -> None:
    install_store(cluster)
    run_sql(cluster, script)
    refusal = refusal_of_controller(cluster)
    assert complaint in refusal and str(store_of(cluster)) in refusal


@pytest.mark.parametrize(("kept", "complaint"), [(0, "not a database"), (4096, "malformed")])
def test_a_store_that_was_overwritten_is_refused_and_left_alone(cluster: PersonalCluster, kept: int,
                                                                complaint: str) -> None:
    install_store(cluster)
    run_sql(cluster, "PRAGMA journal_mode = WAL")
    whole = store_of(cluster).read_bytes()
    damaged = whole[:kept].ljust(len(whole), b"x")
    store_of(cluster).write_bytes(damaged)
    assert complaint in refusal_of_controller(cluster)
    assert store_of(cluster).read_bytes() == damaged


def test_a_changed_exit_code_on_the_disk_is_an_error(cluster: PersonalCluster) -> None:
    cluster.run("-n", 1, "sh", "-c", "exit 77").expect(77)
    cluster.kill("controller", number=signal.SIGTERM)
    with contextlib.closing(sqlite3.connect(store_of(cluster))) as store, store:
        row, event = store.execute("SELECT max(rowid), event FROM events").fetchone()
        # JobResult.exit_code is field 1.
        assert b"\x08\x4d" in event
        store.execute("UPDATE events SET event = ? WHERE rowid = ?",
                      (event.replace(b"\x08\x4d", b"\x08\x00"), row))
    cluster.up()
    for command in "show", "wait":
        assert "is damaged" in cluster.ctl(command, 1).expect(125).stderr
    cluster.run("-n", 1, "true").expect()


@pytest.mark.parametrize(("content", "complaint"),
                         [(b"\xff" * 40, "is damaged"), (b"\x08\x02", "from a newer release")],
                         ids=["damaged", "newer"])
def test_a_job_whose_folder_cannot_be_read_is_killed_and_lost(
        cluster: PersonalCluster, gate: Gate, content: bytes, complaint: str) -> None:
    job = cluster.start("-n", 2, gate)
    ranks = gate.wait_for(2)
    wait_until(lambda: all("pid" in rank for rank in cluster.show("1")["ranks"]), "the starts")
    cluster.kill("n1")
    (launch,) = cluster.state_dir("n1").glob("jobs/*/launch")
    launch.write_bytes(content)
    cluster.up()
    assert not any(map(is_alive, ranks.values()))
    assert job.finish().expect(125).column("outcome") == ["lost"] * 2
    assert complaint in cluster.file("n1", "log").read_text()
