"""Two controllers on PostgreSQL. scripts/chaos --standby does the like under load."""

import fcntl
import os
import re
import signal
from pathlib import Path

import pytest

from harness import Finished, Gate, Site, mpi_program, need_root, synthetic_topology, wait_until
from harness.cluster import CONTROLLER, CONTROLLERS
from harness.standby import Postgres, StandbyCluster, needs_postgresql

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


def test_a_password_that_others_can_read_is_refused(site: Site, folder: Path) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    config, passwords = cluster.file(CONTROLLER, "toml"), folder / "pgpass"
    passwords.write_text("*:*:*:*:secret\n")
    for database, path in [("host=db password=secret", config), ("postgres://u:secret@db", config),
                           (f"host=db passfile={passwords}", passwords)]:
        cluster.configure(CONTROLLER, database=database)
        path.chmod(0o644)
        complaint = cluster.spawn("rankctld", "--config", config).finish().expect(78).stderr
        assert f"{path} holds the database's password" in complaint and "secret" not in complaint
        path.chmod(0o600)
        cluster.spawn("rankctld", "--check-config", "--config", config).finish().expect()
    config.chmod(0o644)
    cluster.spawn("rankctld", "--check-config", "--config", config).finish().expect()


def test_tcp_needs_a_verified_server_unless_the_string_says_otherwise(site: Site,
                                                                      folder: Path) -> None:
    need_root("to have a loopback of its own")
    cluster = site.cluster(1, topology="core:1 pu:1")
    database = Postgres(cluster, site.folder() / "postgres", "127.0.0.1")
    Path("services").write_text("[lax]\nsslmode=disable\n")
    lax = {"PGSSLMODE": "disable", "PGSERVICE": "lax", "PGSERVICEFILE": str(folder / "services")}

    def export(connection: str) -> Finished:
        Path("copy.db").unlink(missing_ok=True)
        cluster.configure(CONTROLLER, database=connection)
        return cluster.spawn("rankctld", "--config", cluster.file(CONTROLLER, "toml"), "--export",
                             "copy.db", env=lax).finish()

    bare = "host=127.0.0.1 user=rankd dbname=postgres"
    database.start()
    export(database.connection).expect()
    for connection in (bare, f"{bare} service=lax",
                       f"{bare} sslrootcert={cluster.dir}/certs/authority.pem",
                       f"{database.connection} host=other hostaddr=127.0.0.1"):
        assert "the server must prove its name" in export(connection).expect(1).stderr
    database.crash()
    database.start("-c", "ssl=off")
    assert "does not support SSL" in export(database.connection).expect(1).stderr
    export(f"{bare} sslmode=disable").expect()
    database.crash()


def test_a_standby_refuses_a_revoked_certificate(pair: StandbyCluster) -> None:
    _, standby = pair.roles()
    pair.ctl("certs", "--dir", pair.dir / "certs", "--revoke", "n2").expect()
    address = f"{pair.hosts[standby]}:7460"
    wait_until(lambda: re.search(f"{address}[^;\n]*revoked", pair.log("n2")), "its refusal")
    pair.ctl("certs", "--dir", pair.dir / "certs", "--nodes", "n2").expect()
    pair.up()


def test_a_takeover_between_two_files_repeats_no_line(site: Site, folder: Path) -> None:
    need_root("to make hosts in network namespaces")
    machine = synthetic_topology(folder / "machine.xml", "core:1 pu:1")
    pair = StandbyCluster(site.folder(), 1, "", f'topology = "{machine}"')
    for controller in CONTROLLERS:
        pair.configure(controller, accounting_file=folder / controller)
    serving, standby = site.start(pair).roles()

    def jobs_in(file: str) -> list[str]:
        return re.findall(r'"job":"(\d+)"', Path(file).read_text())

    # Job 1 is written and the store never hears of that. Job 2 is about to be written.
    tables = "unwritten_accounts", "account_claims"
    for table in tables:
        pair.database.ask(f"CREATE RULE keep AS ON DELETE TO {table} DO INSTEAD NOTHING")
    pair.run("-n", 1, "true").expect()
    wait_until(lambda: jobs_in(serving) == ["1"], "the first line")
    with open(serving) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        pair.run("-n", 1, "true").expect()
        wait_until(lambda: pair.database.ask("SELECT count(*) FROM account_claims") == "2\n",
                   "the second claim")
        pair.kill(serving)
    pair.wait_for_log("now serves", standby)
    for table in tables:
        pair.database.ask(f"DROP RULE keep ON {table}")
    wait_until(lambda: pair.run("-n", 1, "true").code == 0, "the nodes to move")
    pair.up()
    wait_until(lambda: pair.database.ask("SELECT count(*) FROM unwritten_accounts") == "0\n",
               "every line to be written")
    assert (jobs_in(serving), jobs_in(standby)) == (["1", "2"], ["3"])
