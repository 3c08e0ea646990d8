"""Certificates that near their end, expire and are renewed while the daemons run."""

import json
import shutil
import signal
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

from harness import LIMIT, Cluster, Gate, Launcher, PersonalCluster, Site, need_root, wait_until
from harness.api import Api

# Long enough for a cluster to start on a busy machine.
BRIEF = 5
DAY = 24 * 3600
SIGNING = """[ca]
default_ca = own
[own]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
copy_extensions = copy
policy = any
[any]
commonName = supplied
"""


def shorten(cluster: Cluster, holder: str, seconds: int) -> int:
    """Signs certs/HOLDER.pem again, to last only so long, and gives its new expiry."""
    certs = cluster.dir / "certs"
    certificate = certs / f"{holder}.pem"
    expiry = int(time.time()) + seconds
    with tempfile.TemporaryDirectory(dir=".") as name:
        def openssl(*args: str | Path) -> None:
            subprocess.run(["openssl", *args], cwd=name, check=True, capture_output=True,
                           timeout=LIMIT)

        Path(name, "settings").write_text(SIGNING)
        Path(name, "index").touch()
        openssl("x509", "-x509toreq", "-in", certificate, "-key", certificate.with_suffix(".key"),
                "-copy_extensions", "copy", "-ext", "subjectAltName,basicConstraints,keyUsage",
                "-out", "request")
        openssl("ca", "-config", "settings", "-batch", "-notext", "-rand_serial", "-in", "request",
                "-cert", certs / "authority.pem", "-keyfile", certs / "authority.key",
                "-enddate", time.strftime("%y%m%d%H%M%SZ", time.gmtime(expiry)), "-out", "signed")
        shutil.copy(Path(name, "signed"), certificate)
    return expiry


def date(expiry: int) -> str:
    return time.strftime("%F %T UTC", time.gmtime(expiry))


def wait_for_log(cluster: Cluster, daemon: str, text: str) -> None:
    wait_until(lambda: text in cluster.file(daemon, "log").read_text(), f"{text!r} from {daemon}")


def renew(cluster: Cluster, *holders: str) -> None:
    cluster.ctl("certs", "--dir", cluster.dir / "certs", "--renew", *holders).expect()


def stopped_cluster(site: Site, size: int) -> PersonalCluster:
    cluster = site.cluster(size, topology="core:2 pu:1")
    cluster.kill(*cluster.daemons, number=signal.SIGTERM)
    return cluster


def wait_for_new_dates(cluster: Cluster) -> None:
    def are_known() -> bool:
        table = cluster.ctl("nodes").stdout
        return table.count(" up ") == len(cluster.node_names) and "expired" not in table

    wait_until(are_known, "every node to be up with a valid certificate")


def hosts_used(cluster: Cluster) -> list[str]:
    return cluster.run("-ppn", 1, "printenv", "RANKD_HOST").expect().lines


def test_the_last_30_days_bring_warnings(site: Site) -> None:
    cluster = stopped_cluster(site, 2)
    soon = shorten(cluster, "node/n1/node", 29 * DAY)
    shorten(cluster, "node/n2/node", 31 * DAY)
    sooner = shorten(cluster, "controller/localhost/controller", 28 * DAY)
    cluster.up()
    assert f"node.pem expires on {date(soon)}" in cluster.file("n1", "log").read_text()
    assert "expires" not in cluster.file("n2", "log").read_text()
    assert f"expires on {date(sooner)}" in cluster.file("controller", "log").read_text()
    _, first, second = cluster.ctl("nodes").expect().stdout.splitlines()
    assert f"its certificate expires on {date(soon)}" in first and "expires" not in second
    listing = json.loads(cluster.ctl("nodes", "--json").expect().out)
    assert listing["nodes"][0]["certificate_expires"].startswith(date(soon)[:10])
    answer = Api(cluster).ListNodes()
    assert answer.nodes[0].certificate_expiry_ns == soon * 10**9
    assert answer.controller_certificate_expiry_ns == sooner * 10**9


def test_expiry_is_named_and_renewal_needs_no_restart(site: Site, gate: Gate) -> None:
    cluster = stopped_cluster(site, 3)
    controllers = shorten(cluster, "controller/localhost/controller", BRIEF)
    nodes = shorten(cluster, "node/n2/node", BRIEF)
    cluster.up()
    job = cluster.start("-H", "n2", "-n", 1, "sh", "-c", f"echo before; {gate}; echo after")
    job.wait_for_stdout("before")
    pids = [cluster.pid("controller"), cluster.pid("n2")]
    wait_for_log(cluster, "controller", f"controller.pem expired on {date(controllers)}")
    wait_for_log(cluster, "n2", f"node.pem expired on {date(nodes)}")

    assert f"its certificate expired on {date(nodes)}" in cluster.ctl("nodes").expect().stdout
    refused = cluster.run("-H", "n2", "-n", 1, "true").expect(125).stderr
    assert "n2" in refused and "certificate" in refused and "expired" in refused
    on_n2 = {"RANKD_SOCKET": str(cluster.dir / "n2/rankd.sock")}
    assert "node.pem expired" in cluster.run("-H", "n1", "true", env=on_n2).expect(125).stderr
    assert hosts_used(cluster) == ["n1", "n3"]

    # It could not make another link to the controller yet, so it must keep the one that it has.
    renew(cluster, "--nodes", "n2")
    wait_for_log(cluster, "n2", "took the renewed files")
    cluster.kill("n3")
    cluster.start_daemon("n3")
    wait_for_log(cluster, "n3", f"its certificate expired on {date(controllers)}")
    assert cluster.nodes()["n2"]["state"] == "up"

    renew(cluster, "--controller", "localhost")
    wait_for_new_dates(cluster)
    assert hosts_used(cluster) == ["n1", "n2", "n3"]
    gate.open()
    assert job.finish().expect().stdout == "before\nafter\n"
    assert [cluster.pid("controller"), cluster.pid("n2")] == pids


def test_an_expired_authority_is_named_and_renewed(site: Site) -> None:
    cluster = stopped_cluster(site, 2)
    authority = cluster.dir / "certs/authority.pem"
    lasting = authority.read_text()
    expiry = shorten(cluster, "authority", BRIEF)
    copies = list(cluster.dir.glob("certs/*/*/authority.pem"))
    for copy in copies:
        shutil.copy(authority, copy)
    cluster.up()
    named = f"authority.pem expired on {date(expiry)}"
    for daemon in cluster.daemons:
        wait_for_log(cluster, daemon, named)
    assert named in cluster.run("-ppn", 1, "true").expect(125).stderr
    for copy in authority, *copies:
        copy.write_text(lasting)
    wait_for_new_dates(cluster)
    assert hosts_used(cluster) == ["n1", "n2"]


def test_files_that_would_not_work_are_not_taken(site: Site) -> None:
    cluster = site.cluster(3, topology="core:2 pu:1")
    first, second, third = (cluster.dir / f"certs/node/{name}" for name in cluster.node_names)
    for name in "node.key", "node.pem":
        shutil.copy(first / name, third)
    shutil.copy(first / "node.key", second)
    (first / "node.pem").write_text((first / "node.pem").read_text()[:300])
    wait_for_log(cluster, "n1", "not a PEM certificate")
    wait_for_log(cluster, "n2", "the key belongs to another certificate")
    wait_for_log(cluster, "n3", "is not for rankd://node/n3")
    # The nodes have not connected to each other before.
    assert hosts_used(cluster) == ["n1", "n2", "n3"]


def test_commands_that_run_at_once_share_one_authority(standalone: Launcher) -> None:
    for folder in map(Path, "abcde"):
        for command in [standalone.spawn("rankctl", "certs", "--dir", folder, "--renew", "--nodes",
                                         f"n[1-3],own{number}") for number in range(4)]:
            command.finish().expect()
        issued = list(folder.glob("node/*/node.pem"))
        assert len(issued) == 7
        subprocess.run(["openssl", "verify", "-CAfile", folder / "authority.pem", *issued],
                       check=True, capture_output=True)
        # Each renewal has kept the certificate before it, so that all can be revoked.
        assert (folder / "former/node/n1.pem").read_text().count("BEGIN CERTIFICATE") == 3
        ssl.create_default_context().load_cert_chain(issued[0], issued[0].with_suffix(".key"))


def test_keys_and_lists_are_synced_before_they_get_their_names(standalone: Launcher) -> None:
    standalone.spawn("strace", "-o", "calls", "-y", "-e", "trace=fsync,/^rename", "sh", "-c",
                     'exec "$@"', "sh", "rankctl", "certs", "--dir", "certs", "--nodes",
                     "n1").finish().expect()
    calls = Path("calls").read_text().splitlines()
    renames = [at for at, call in enumerate(calls) if call.startswith("rename")]
    assert len(renames) == 5
    for at in renames:
        draft = Path(calls[at].split('"')[1]).resolve()
        assert f"<{draft}>" in calls[at - 1] and f"<{draft.parent}>" in calls[at + 1]


def test_a_key_that_others_can_read_is_refused(site: Site) -> None:
    need_root("to give a file to another group")
    cluster = site.cluster(1, topology="core:1 pu:1")
    keys = {"controller": cluster.dir / "certs/controller/localhost/controller.key",
            "n1": cluster.dir / "certs/node/n1/node.key"}
    for daemon, key in keys.items():
        program = "rankd" if daemon == "n1" else "rankctld"
        start = program, "--config", cluster.file(daemon, "toml")
        for group, mode, is_private in ("root", 0o640, True), ("users", 0o640, False), (
                "root", 0o604, False):
            shutil.chown(key, group=group)
            key.chmod(mode)
            if is_private:
                cluster.spawn(*start, "--check-config").finish().expect()
            else:
                assert f"{key} holds a private key" in cluster.spawn(*start).finish().expect(
                    78).stderr
    # The running daemons keep the keys that they have.
    for daemon, key in keys.items():
        wait_for_log(cluster, daemon, f"keeping the certificate that is in use: {key} holds")
    cluster.run("-n", 1, "true").expect()
