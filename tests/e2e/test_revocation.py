"""A revoked certificate is shut out at once, on the connections that it has too."""

import base64
import re
import shutil
import subprocess
from pathlib import Path

import grpc
import pytest

from harness import LIMIT, PersonalCluster, Site, wait_until
from harness.api import Api, controller_address, open_channel, refusal
from harness.cluster import CONTROLLER

HEALTH = "/grpc.health.v1.Health/"
REVOKED = "PERMISSION_DENIED: this certificate has been revoked"


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(3, topology="core:1 pu:1")


def certs(cluster: PersonalCluster, *args: str) -> str:
    return cluster.ctl("certs", "--dir", cluster.dir / "certs", *args).expect().stderr


def stolen(cluster: PersonalCluster, holder: str) -> Path:
    copy = shutil.copytree(cluster.dir / "certs" / holder, f"stolen{len(list(Path().iterdir()))}")
    return next(Path(copy).glob("*.key")).with_suffix(".pem")


def peer_port(cluster: PersonalCluster, node: str, certificate: Path) -> grpc.Channel:
    address = re.findall(node + r" is up, at (\S+)", cluster.log())[-1]
    return open_channel(address, cluster.dir / "certs/authority.pem", certificate, "rankd")


def test_a_resource_manager_loses_its_open_streams(cluster: PersonalCluster) -> None:
    api = Api(cluster)
    events = api.WatchCluster()
    assert next(events).begun
    assert "now refuses 1 certificate" in certs(cluster, "--revoke", "owner")
    assert refusal(next, events) == refusal(api.ListNodes) == REVOKED
    assert "revoked 1 certificate" in cluster.log()
    certs(cluster, "--resource-manager", "owner")
    assert len(Api(cluster).ListNodes().nodes) == 3


def test_a_node_is_shut_out_by_the_controller_and_by_its_peers(cluster: PersonalCluster) -> None:
    older = stolen(cluster, "node/n3")
    certs(cluster, "--nodes", "n3", "--renew")
    newer = stolen(cluster, "node/n3")
    watch = peer_port(cluster, "n2", older).unary_stream(HEALTH + "Watch")(b"", timeout=LIMIT)
    next(watch)
    assert "now refuses 2 certificates" in certs(cluster, "--revoke", "n3")
    assert refusal(next, watch) == REVOKED
    wait_until(lambda: cluster.nodes()["n3"]["state"] != "up", "n3 to be shut out")
    cluster.wait_for_log("has been revoked", "n3")

    # Each daemon remembers by itself.
    cluster.kill(CONTROLLER, "n2")
    cluster.configure("n2", listen=re.findall(r"n2 is up, at (\S+)", cluster.log())[-1])
    cluster.start_daemon("n2")
    cluster.wait_for_log("no link to the controller", "n2",
                         cluster.log("n2").count("no link to the controller") + 1)
    for certificate in older, newer:
        check = peer_port(cluster, "n2", certificate).unary_unary(HEALTH + "Check")
        assert refusal(check, b"", timeout=LIMIT) == REVOKED
    refusals = cluster.log("n3").count("has been revoked")
    cluster.start_daemon(CONTROLLER)
    cluster.wait_for_log("has been revoked", "n3", refusals + 1)

    # A new certificate needs no restart.
    certs(cluster, "--nodes", "n3")
    cluster.up()
    assert cluster.run("-ppn", 1, "printenv", "RANKD_HOST").expect().lines == ["n1", "n2", "n3"]


def test_nothing_more_is_sent_to_a_revoked_node(site: Site) -> None:
    cluster = site.cluster(2, "--silence-limit", 5, topology="core:1 pu:1")
    job = cluster.start("--host", "n2", "-n", 1, "sh", "-c", "tee got", stdin=subprocess.PIPE)
    assert job.process.stdin
    job.process.stdin.write(b"before\n")
    job.process.stdin.flush()
    job.wait_for_stdout("before")
    certs(cluster, "--revoke", "n2")
    job.process.stdin.write(b"secret\n")
    job.process.stdin.flush()
    assert "n2" in job.finish().expect(125).stderr
    assert Path("got").read_text() == "before\n"
    certs(cluster, "--nodes", "n2")
    cluster.up()


def test_a_list_can_be_carried_to_the_cluster(cluster: PersonalCluster, site: Site) -> None:
    ours = cluster.dir / "certs"
    api = Api(cluster)
    offline = site.standalone.spawn("rankctl", "certs", "--dir", ours, "--revoke", "owner")
    assert f"rankctl certs --send {ours}/revoked.pem" in offline.finish().expect(125).stderr
    assert api.ListNodes().nodes
    subprocess.run(["openssl", "crl", "-in", ours / "revoked.pem", "-CAfile",
                    ours / "authority.pem", "-noout"], check=True)
    cluster.ctl("certs", "--dir", "theirs", "--nodes", "n1", "--logins", "n1").expect()
    for args, complaint in [
            (["--dir", "theirs", "--revoke", "n1"], "several roles; write node/n1 or login/n1"),
            (["--dir", "theirs", "--revoke", "node/n1"], "has not signed"),
            (["--dir", "theirs", "--revoke", "node/../login/n1"], "has no certificate for"),
            (["--dir", "typo", "--revoke", "n1"], "typo/authority.pem"),
            (["--send", "theirs/authority.pem"], "not a revocation list")]:
        assert complaint in cluster.ctl("certs", *args).expect(125).stderr
    # As an editor on Windows would save it.
    Path("list").write_bytes(b"\xef\xbb\xbf" + (ours / "revoked.pem").read_bytes().replace(
        b"\n", b"\r\n"))
    cluster.ctl("certs", "--send", "list").expect()
    assert refusal(api.ListNodes) == REVOKED


@pytest.mark.parametrize("witness", ["n1", CONTROLLER])
def test_a_restore_revives_no_certificate(cluster: PersonalCluster, witness: str) -> None:
    cluster.ctl("backup", "copy.db").expect()
    manager = stolen(cluster, "resource-manager/owner")
    certs(cluster, "--revoke", "owner")
    wait_until((cluster.state_dir("n1") / "revoked.pem").exists, "n1 to hear of it")
    cluster.kill(*cluster.daemons)
    for daemon in set(cluster.daemons) - {witness}:
        for path in cluster.state_dir(daemon).glob("revoked*"):
            path.unlink()
    for path in cluster.state_dir(CONTROLLER).glob("rankctld.db*"):
        path.unlink()
    cluster.spawn("rankctld", "--config", cluster.file(CONTROLLER, "toml"), "--import",
                  "copy.db").finish().expect()
    cluster.start_daemon(CONTROLLER)
    cluster.wait_for_log("listening on", count=2)
    channel = open_channel(controller_address(cluster), manager.parent / "authority.pem", manager)
    list_nodes = channel.unary_unary("/rankd.v1.Controller/ListNodes")
    # It does not get in ahead of the node that knows.
    assert refusal(list_nodes, b"", timeout=LIMIT) == (
        REVOKED if witness == CONTROLLER else
        "UNAVAILABLE: the controller waits for its nodes after a restore")
    cluster.up()
    assert refusal(list_nodes, b"", timeout=LIMIT) == REVOKED
    for daemon in cluster.daemons:
        wait_until((cluster.state_dir(daemon) / "revoked.pem").exists, f"{daemon} to know again")
    assert "recovered 1 revocation" in cluster.log()


def test_a_node_revokes_nobody_without_the_authority(cluster: PersonalCluster) -> None:
    shutil.copytree(cluster.dir / "certs", "copy")
    offline = cluster.ctl("certs", "--dir", "copy", "--revoke", "owner", env={"RANKD_SOCKET": "no"})
    offline.expect(125)
    # The list names the right authority and certificate, and its signature is one bit off.
    begin, *body, end = Path("copy/revoked.pem").read_bytes().splitlines(keepends=True)
    signed = base64.b64decode(b"".join(body))
    forged = base64.encodebytes(signed[:-1] + bytes([signed[-1] ^ 1]))
    cluster.kill("n1")
    (cluster.state_dir("n1") / "revoked.pem").write_bytes(begin + forged + end)
    cluster.up()
    assert len(Api(cluster).ListNodes().nodes) == 3
