"""Clusters whose certificates come from a site's own authority, which the openssl command plays."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (LIMIT, SOURCE, Finished, PersonalCluster, Site, mpi_program, product,
                     wait_until)
from harness.api import Api, controller_address, open_channel, refusal, spec

AUTHORITY = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]


def issue(certificate: Path, signer: Path | None, extensions: list[str]) -> Path:
    """Each key is beside its certificate. Neither kind of key is the one that rankctl makes."""
    curve = ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"]
    key = ["-newkey", *(["rsa:2048"] if certificate.stem in ("root", "controller") else curve)]
    signing = ["-CA", signer, "-CAkey", signer.with_suffix(".key")] if signer else []
    subprocess.run(["openssl", "req", "-config", "/dev/null", "-x509", *key, "-noenc",
                    "-subj", f"/O=Site/CN={certificate.stem}", *map(str, signing),
                    "-keyout", certificate.with_suffix(".key"), "-out", certificate,
                    *(word for each in extensions for word in ("-addext", each))],
                   check=True, stderr=subprocess.DEVNULL, timeout=LIMIT)
    return certificate


def documented_extensions(role: str, name: str) -> list[str]:
    page = (SOURCE / "docs/reference/administration.md").read_text()
    (row,) = re.findall(rf"`(URI:rankd://{role}/NAME[^`]*)`.*\| `(.*)` \|", page)
    return [f"subjectAltName={row[0].replace('NAME', name)}", f"extendedKeyUsage={row[1]}"]


def join(target: Path, *certificates: Path) -> None:
    target.write_text("".join(map(Path.read_text, certificates)))


@pytest.fixture
def stopped(site: Site) -> PersonalCluster:
    cluster = site.cluster(2, topology="core:2 pu:1")
    cluster.kill(*cluster.daemons, number=signal.SIGTERM)
    return cluster


@pytest.fixture
def root(folder: Path) -> Path:
    return issue(folder / "root.pem", None, AUTHORITY)


@pytest.fixture
def intermediate(folder: Path, root: Path) -> Path:
    return issue(folder / "intermediate.pem", root, AUTHORITY)


def check_config(cluster: PersonalCluster, daemon: str) -> Finished:
    program = product("rankctld" if daemon == "controller" else "rankd")
    return cluster.spawn(program, "--config", cluster.file(daemon, "toml"),
                         "--check-config").finish()


def check_that_it_works(cluster: PersonalCluster, root: Path) -> None:
    for daemon in cluster.daemons:
        check_config(cluster, daemon).expect()
    cluster.up()
    for holder in cluster.dir.glob("certs/*/*/*.key"):
        certificate = holder.with_suffix(".pem")
        subprocess.run(["openssl", "verify", "-CAfile", root, "-untrusted", certificate,
                        "-untrusted", holder.with_name("authority.pem"), certificate], check=True)
    api = Api(cluster)
    job = api.submit(spec(mpi_program(), "init", "world", "finalize", size=4,
                          environment=[b"HOME=/"]))
    assert api.wait(job).exit_code == 0
    assert api.lines(job, 2) == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


@pytest.mark.parametrize("signer", ["root", "intermediate"])
def test_the_site_issues_the_certificates(stopped: PersonalCluster, root: Path, signer: str,
                                          request: pytest.FixtureRequest) -> None:
    signing: Path = request.getfixturevalue(signer)
    keys = list(stopped.dir.glob("certs/*/*/*.key"))
    assert len(keys) >= 3
    for key in keys:
        extensions = documented_extensions(key.parents[1].name, key.parent.name)
        certificate = issue(key.with_suffix(".pem"), signing, extensions)
        if signing != root:
            join(certificate, certificate, signing)
        shutil.copy(root, key.with_name("authority.pem"))
    check_that_it_works(stopped, root)


def test_rankctl_issues_them_under_an_intermediate_and_only_that_is_trusted(
        stopped: PersonalCluster, root: Path, intermediate: Path, folder: Path) -> None:
    certs = stopped.dir / "certs"
    shutil.copy(intermediate, certs / "authority.pem")
    shutil.copy(intermediate.with_suffix(".key"), certs / "authority.key")
    stopped.ctl("certs", "--dir", certs, "--renew", "--controller", "localhost",
                "--nodes", "n[1-2]", "--resource-manager", "owner").expect()
    check_that_it_works(stopped, root)

    def list_nodes(signer: Path) -> bytes:
        caller = issue(folder / "caller.pem", signer,
                       documented_extensions("resource-manager", "owner"))
        join(caller, caller, signer)
        with open_channel(controller_address(stopped), intermediate, caller) as channel:
            call = channel.unary_unary("/rankd.v1.Controller/ListNodes")
            return bytes(call(b"", timeout=LIMIT))

    assert b"n2" in list_nodes(intermediate)
    for other in root, issue(folder / "sibling.pem", root, AUTHORITY):
        assert refusal(list_nodes, other).startswith("UNAVAILABLE")


def test_check_config_finds_certificates_that_cannot_work(stopped: PersonalCluster, root: Path,
                                                          intermediate: Path) -> None:
    certificate = stopped.dir / "certs/node/n1/node.pem"
    key, authority = certificate.with_suffix(".key"), certificate.with_name("authority.pem")
    names, usage = documented_extensions("node", "n1")

    def complaint() -> str:
        done = check_config(stopped, "n1").expect(78)
        assert done.stderr.startswith(f"rankd: {certificate}: ") and done.stdout == ""
        return done.stderr

    shutil.copy(root, authority)
    assert "unable to get local issuer" in complaint()
    issue(certificate, intermediate, [names, usage])
    assert "unable to get local issuer" in complaint()
    issue(certificate, root, [names, "extendedKeyUsage=clientAuth"])
    assert "purpose" in complaint()
    issue(certificate, root, [names, usage])
    check_config(stopped, "n1").expect()
    request = subprocess.check_output(["openssl", "req", "-new", "-key", key, "-subj", "/CN=n1"])
    subprocess.run(["openssl", "x509", "-req", "-days", "0", "-out", certificate, "-CA", root,
                    "-CAkey", root.with_suffix(".key")], input=request, check=True, timeout=LIMIT)
    wait_until(lambda: check_config(stopped, "n1").code != 0, "its only second to pass")
    assert "has expired" in complaint()
    shutil.copy(root.with_suffix(".key"), key)
    assert "the key belongs to another certificate" in complaint()
    key.write_text("")
    assert "not an unencrypted PEM key" in complaint()
