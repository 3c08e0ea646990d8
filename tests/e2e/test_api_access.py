"""Which certificates the controller and the nodes accept."""

import os
import pwd
import re
import shutil
import subprocess
import time
from pathlib import Path

from harness import LIMIT, PersonalCluster, Site, wait_until
from harness.api import Api, open_channel, refusal, restart, spec

API = "/rankd.v1.Controller/ListNodes"
CONTROL = "/rankd.wire.Control/Connect"
PEER = "/rankd.wire.Peer/Send"
HEALTH = "/grpc.health.v1.Health/Check"
SERVING = b"\x08\x01"


class Port:
    """That of "rankctld", or the peer port of n1's "rankd"."""

    def __init__(self, cluster: PersonalCluster, server: str) -> None:
        self._authority = cluster.dir / "certs/authority.pem"
        self._server = server
        lead = "listening on" if server == "rankctld" else "n1 is up, at"
        log = cluster.file("controller", "log").read_text()
        self._address = re.findall(lead + r" (\S+)", log)[-1]

    def health(self, certificate: Path) -> bytes:
        with open_channel(self._address, self._authority, certificate, self._server) as channel:
            return bytes(channel.unary_unary(HEALTH)(b"", timeout=LIMIT))

    def refusal(self, method: str, certificate: Path | None) -> str:
        with open_channel(self._address, self._authority, certificate, self._server) as channel:
            return refusal(channel.stream_stream(method), iter([b""]), timeout=LIMIT).split(":")[0]


def certificate_of(certs: Path, role: str) -> Path:
    return next(certs.glob(f"{role}/*/*.key")).with_suffix(".pem")


def sign_again(certificate: Path, certs: Path, days: int) -> Path:
    copy = Path(f"{certificate.stem}{days}.pem")
    key = shutil.copy(certificate.with_suffix(".key"), copy.with_suffix(".key"))
    request = subprocess.check_output(["openssl", "x509", "-x509toreq", "-in", certificate,
                                       "-key", key, "-copy_extensions", "copy", "-ext",
                                       "subjectAltName,extendedKeyUsage"])
    subprocess.run(["openssl", "x509", "-req", "-copy_extensions", "copy", "-days", str(days),
                    "-CA", certs / "authority.pem", "-CAkey", certs / "authority.key",
                    "-out", copy], input=request, check=True)
    return copy


def expired_copy(certificate: Path, certs: Path) -> Path:
    """Recent releases of OpenSSL refuse to sign for less than 0 days."""
    copy = sign_again(certificate, certs, days=0)
    signed = int(time.time())
    wait_until(lambda: time.time() > signed + 1, "the certificate's last second to pass")
    return copy


def test_only_a_valid_certificate_of_the_clusters_authority_connects(
        cluster: PersonalCluster, folder: Path) -> None:
    ours, theirs = cluster.dir / "certs", folder / "theirs"
    cluster.ctl("certs", "--dir", theirs, "--nodes", "n1", "--resource-manager", "owner").expect()
    for server, method, role in [("rankctld", API, "resource-manager"),
                                 ("rankctld", CONTROL, "node"), ("rankd", PEER, "node")]:
        port = Port(cluster, server)
        good = certificate_of(ours, role)
        for bad in None, expired_copy(good, ours), certificate_of(theirs, role):
            assert port.refusal(method, bad) == port.refusal(HEALTH, bad) == "UNAVAILABLE", bad
        assert port.health(sign_again(good, ours, days=1)) == SERVING


def test_each_method_needs_its_role(site: Site) -> None:
    cluster = site.cluster(1, topology="core:2 pu:1")
    restart(cluster, personal="false")
    certs = cluster.dir / "certs"
    cluster.ctl("certs", "--dir", certs, "--logins", "head").expect()
    for server, method, roles in [("rankctld", API, ["node", "login", "controller"]),
                                  ("rankctld", CONTROL, ["resource-manager", "controller"]),
                                  ("rankd", PEER, ["resource-manager", "controller"])]:
        for role in roles:
            answer = Port(cluster, server).refusal(method, certificate_of(certs, role))
            assert answer == "PERMISSION_DENIED", (method, role)
    assert Port(cluster, "rankd").refusal(API, certificate_of(certs, "node")) == "UNIMPLEMENTED"
    assert len(Api(cluster).ListNodes().nodes) == 1


def test_on_a_system_cluster_a_request_names_its_user(site: Site) -> None:
    api = restart(site.cluster(1, topology="core:2 pu:1"), personal="false", allow_root="false")
    assert refusal(api.submit, spec("true")) == "INVALID_ARGUMENT: the request must name a user"
    assert refusal(api.submit, spec("true"), user="root").startswith("PERMISSION_DENIED")
    owner = pwd.getpwuid(os.geteuid()).pw_name
    made = api.CreateAllocation(allocation={"user": owner, "hosts": [{"name": "n1"}]}).allocation
    assert (refusal(api.submit, spec("true"), user="nobody", allocation=made)
            == f"PERMISSION_DENIED: allocation {made} is for {owner}")
