"""A job's variables are kept while it may start or spawn, and are then in no file."""

import contextlib
import secrets
import shutil
import sqlite3
from pathlib import Path

import pytest

from harness import OPEN_MPI, Gate, Site, mpi_program, wait_until
from harness.api import Api, spec
from harness.cluster import CONTROLLER
from harness.standby import Postgres, needs_postgresql

STORES = ["sqlite", pytest.param("postgresql", marks=needs_postgresql)]


def files_with(secret: bytes, *folders: Path) -> list[str]:
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and secret in path.read_bytes():
                found.append(str(path))
    return found


def watched(api: Api, job: int) -> bytes:
    return b"".join(event.SerializeToString() for event in api.WatchJob(job=job, no_follow=True))


@pytest.mark.parametrize("store", STORES)
def test_a_token_reaches_its_ranks_and_then_is_nowhere(site: Site, folder: Path, gate: Gate,
                                                       store: str) -> None:
    cluster = site.cluster(1, topology="core:2 pu:1")
    database = Postgres(cluster, site.folder() / "postgres")
    if store == "postgresql":
        database.start()
        cluster.restart(CONTROLLER, database=database.connection)
    token = secrets.token_hex(16).encode()
    api = Api(cluster)
    holder = api.submit(spec(gate, size=2))
    # It waits, and so gets its variables from the store after the restart.
    job = spec("sh", "-c", 'echo "$A $B $C $D" | tr 0-9a-f g-v', environment=[b"A=" + token],
               rank_environment=[b"B=" + token],
               overrides=[{"ranks": "all", "environment": [b"D=" + token]}])
    job["apps"][0]["environment"] = [b"C=" + token]
    waiting = api.submit(job)
    cluster.ctl("backup", "during.db").expect()
    if store == "postgresql":
        key = bytes.fromhex(database.ask("SELECT encode(key, 'hex') FROM variable_keys"))
        database.ask("CHECKPOINT")
        tables = database.data / "base"
    else:
        tables = cluster.state_dir(CONTROLLER)
        with contextlib.closing(sqlite3.connect(tables / "rankctld.db")) as opened:
            [(key,)] = opened.execute("SELECT key FROM variable_keys")
    assert files_with(key, tables) and not files_with(key, folder)
    cluster.restart(CONTROLLER)
    api = Api(cluster)
    assert watched(api, waiting).count(token) == 4
    gate.open()
    assert (api.wait(holder).exit_code, api.wait(waiting).exit_code) == (0, 0)
    shifted = token.decode().translate(str.maketrans("0123456789abcdef", "ghijklmnopqrstuv"))
    assert api.lines(waiting) == [" ".join([shifted] * 4)]

    variables = {"TOKEN": token.decode()}
    cluster.run("--array", "1-3", "true", env=variables).expect()
    cluster.run("-n", 1, "-x", "TOKEN", mpi_program("dynamic", OPEN_MPI), "spawn", 1,
                env=variables).expect()
    jobs = [int(job["job"]) for job in cluster.jobs("--all")]
    assert len(jobs) == 7 and not any(token in watched(api, job) for job in jobs)
    cluster.ctl("backup", "after.db").expect()
    wait_until(lambda: not files_with(key, tables), "the key to be destroyed")
    wait_until(lambda: not files_with(token, cluster.dir), "the nodes to forget the jobs")
    assert not files_with(token, folder, database.data)
    if store == "postgresql":
        cluster.restart(CONTROLLER, database="")
        database.crash()


def test_a_restored_job_does_not_spawn_without_its_variables(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:2 pu:1")
    job = cluster.detach("-n", 1, gate, mpi_program("dynamic", OPEN_MPI), "spawn", 1)
    wait_until(lambda: all(rank.get("pid") for rank in cluster.show(job)["ranks"]), "its start")
    cluster.ctl("backup", "copy.db").expect()
    cluster.kill(CONTROLLER)
    shutil.rmtree(cluster.state_dir(CONTROLLER))
    cluster.spawn("rankctld", "--config", cluster.file(CONTROLLER, "toml"), "--import",
                  "copy.db").finish().expect()
    cluster.up()
    gate.open()
    done = cluster.ctl("attach", job)
    assert done.code != 0 and "backups have no environments" in done.stderr
    assert len(cluster.jobs("--all")) == 1
