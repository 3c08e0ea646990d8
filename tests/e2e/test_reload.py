"""SIGHUP makes a daemon read its configuration again."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Cluster, Gate, PersonalCluster, Site, script, wait_until
from harness.cluster import CONTROLLER


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(1, topology="core:4 pu:1")


def reload(cluster: Cluster, daemon: str, tables: str = "", **settings: object) -> str:
    """Gives what the daemon has logged of it."""
    cluster.configure(daemon, tables, **settings)
    before = len(cluster.log(daemon))
    os.kill(cluster.pid(daemon), signal.SIGHUP)
    wait_until(lambda: "reloaded" in cluster.log(daemon)[before:], f"{daemon} to reload")
    return cluster.log(daemon)[before:]


@pytest.mark.parametrize("daemon", [CONTROLLER, "n1"])
def test_keys_are_taken_or_named_and_a_bad_file_changes_nothing(cluster: PersonalCluster,
                                                                gate: Gate, daemon: str) -> None:
    job = cluster.start("-n", 1, gate)
    gate.wait_for(1)
    path = cluster.file(daemon, "toml")
    usual = path.read_text()
    assert "no new setting" in reload(cluster, daemon)
    for key, complaint in [("colour", '.toml:2: unknown key "colour"'),
                           (100_000 * "a." + "a", ".toml:2: a key may have at most 16 parts"),
                           ("tls.key", "cannot read /nowhere")]:
        said = reload(cluster, daemon, "", **{"log_level": "debug", key: "/nowhere"})
        assert "error: not reloaded" in said and complaint in said
        path.write_text(usual)
    cluster.run("-n", 1, "true").expect()
    assert " debug: " not in cluster.log(daemon)

    said = reload(cluster, daemon, log_level="debug", listen="127.0.0.1:1", state_dir="/nowhere")
    assert f"reloaded {path}: new log_level\n" in said
    for key in "listen", "state_dir":
        assert f"warning: {key} has changed, which takes effect only after a restart" in said
    gate.open()
    job.finish().expect()
    assert " debug: job 1" in cluster.log(daemon)
    path.write_text(usual)


@pytest.mark.parametrize("daemon", [CONTROLLER, "n1"])
def test_a_hangup_during_the_start_is_kept_for_later(cluster: PersonalCluster, daemon: str) -> None:
    cluster.kill(daemon)
    path = cluster.file(daemon, "toml")
    usual = path.rename("usual.toml")
    # The daemon waits for its file, which is the first thing that it reads.
    os.mkfifo(path)
    cluster.start_daemon(daemon)
    with path.open("w") as pipe:
        os.kill(cluster.pid(daemon), signal.SIGHUP)
        pipe.write(usual.read_text())
        usual.replace(path)
    cluster.wait_for_log("no new setting", daemon)
    cluster.up()
    cluster.run("-n", 1, "true").expect()


def test_new_limits_count_the_jobs_that_run_and_wait(cluster: PersonalCluster, gate: Gate) -> None:
    path = cluster.file(CONTROLLER, "toml")
    usual = path.read_text()
    cluster.detach("-n", 2, gate)
    gate.wait_for(2)
    too_large = cluster.detach("-n", 4, "true")
    assert "limits.user: there is no user" in reload(cluster, CONTROLLER, "[limits.user.no-one]")
    path.write_text(usual)
    assert "new limits" in reload(cluster, CONTROLLER, "[limits.each_user]\ncores = 3")
    assert "over the limit of 3 cores" in cluster.ctl("wait", too_large).expect(125).stderr
    waiting = cluster.start("-n", 2, "true")
    waiting.wait_for_stderr("the limit of 3 cores")
    cluster.run("-n", 1, "true").expect()
    path.write_text(usual)
    reload(cluster, CONTROLLER)
    waiting.finish().expect()
    gate.open()


def test_the_history_and_the_accounting_file_change(cluster: PersonalCluster) -> None:
    def accounted(name: str) -> list[str]:
        text = Path(name).read_text() if Path(name).exists() else ""
        return [json.loads(line)["job"] for line in text.splitlines()]

    for job, name in ("1", "first"), ("2", "second"):
        reload(cluster, CONTROLLER, accounting_file=Path(name).absolute())
        cluster.run("-n", 1, "true").expect()
        wait_until(lambda: accounted(name) == [job], f"a line in {name}")
    Path("second").rename("rotated")
    reload(cluster, CONTROLLER, history_jobs=1)
    wait_until(Path("second").exists, "the file to be made again")
    wait_until(lambda: [job["job"] for job in cluster.jobs()] == ["2"], "job 1 to be forgotten")
    reload(cluster, CONTROLLER, accounting_file="")
    cluster.run("-n", 1, "true").expect()
    reload(cluster, CONTROLLER, accounting_file=Path("first").absolute())
    cluster.run("-n", 1, "true").expect()
    wait_until(lambda: accounted("first") == ["1", "4"], "the line of job 4")
    assert accounted("second") == []


def test_who_may_run_changes(site: Site) -> None:
    hosts = site.hosts(1)
    reload(hosts, CONTROLLER, allow_root=False)
    assert "allow_root" in hosts.run("-n", 1, "true").expect(125).stderr
    reload(hosts, CONTROLLER, allow_root=True, allocations_only=True)
    assert "only in allocations" in hosts.run("-n", 1, "true").expect(125).stderr
    reload(hosts, CONTROLLER, allocations_only=False)
    hosts.run("-n", 1, "true").expect()


def test_hooks_come_change_and_go(cluster: PersonalCluster, gate: Gate) -> None:
    runs = Path("runs").absolute()
    hook = script(Path("hook").absolute(), f"echo $RANKD_HOOK $RANKD_JOB >>{runs}")
    earlier = cluster.start("-n", 1, gate)
    gate.wait_for(1)
    assert "cannot run /nowhere" in reload(cluster, "n1", prolog="/nowhere")
    reload(cluster, "n1", prolog=hook, epilog=hook)
    gate.open()
    earlier.finish().expect()
    cluster.run("-n", 1, "true").expect()
    assert runs.read_text() == "prolog 2\nepilog 2\n"

    reload(cluster, "n1", prolog="", epilog="", health_check=hook,
           health_check_interval_seconds=0.1)
    wait_until(lambda: runs.read_text().count("health_check") >= 2, "two health checks")
    reload(cluster, "n1", health_check="")
    cluster.run("-n", 1, "sleep", 0.3).expect()
    assert runs.read_text().count("log") == 2 and not cluster.nodes()["n1"]["drained"]

    reload(cluster, "n1", prolog=script(Path("slow").absolute(), "exec sleep 600"),
           prolog_timeout_seconds=0.1)
    assert "0.1 s" in cluster.run("-n", 1, "true").expect(125).stderr


def test_the_limits_of_spools_and_ranks_change(cluster: PersonalCluster) -> None:
    show = "ulimit -Ss 1234; rankrun -n 1 sh -c 'ulimit -Ss'"
    assert cluster.shell(show).expect().lines == ["1234"]
    reload(cluster, "n1", propagate_limits=[])
    assert cluster.shell(show).expect().lines != ["1234"]
    for key, limit in [("spool_total_limit_bytes", 30_000), ("spool_user_limit_bytes", 20_000),
                       ("spool_limit_bytes", 10_000)]:
        reload(cluster, "n1", "", **{key: limit})
        job = cluster.detach("-n", 1, "seq", 10_000)
        assert f"limit of {limit} bytes" in cluster.ctl("wait", job).expect(125).stderr
        cluster.ctl("remove-output", job).expect()


def test_certificates_may_move(cluster: PersonalCluster) -> None:
    certs = shutil.copytree(cluster.dir / "certs", Path("certs").absolute())
    cluster.ctl("certs", "--dir", certs, "--renew", "--nodes", "n1", "--days", 10).expect()
    before = cluster.nodes()["n1"]["certificate_expires"]
    reload(cluster, "n1", "", **{"tls.certificate": certs / "node/n1/node.pem",
                                 "tls.key": certs / "node/n1/node.key"})
    # The node makes a new link to announce the date.
    cluster.wait_for_log("registered with", "n1", count=2)
    assert cluster.nodes()["n1"]["certificate_expires"] < before
    cluster.run("-n", 1, "true").expect()
