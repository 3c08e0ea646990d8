"""Jobs pass PAM's account and session stacks, with the system's own modules."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Gate, HostsCluster, Site, script, wait_until
from harness.users import User

pytestmark = pytest.mark.skipif("RANKD_PAM" in (BUILD / "left-out.txt").read_text(),
                                reason="this build has no libpam")


def set_shadow(password: str = "$6$salt$hash", expiry: str = "") -> None:
    """These are bob's. alice has never had a password."""
    Path("shadow").write_text("alice:!:19000:0:99999:7:::\n"
                              f"bob:{password}:19000:0:99999:7::{expiry}:\n")


@pytest.fixture
def hosts(site: Site, programs: Path, folder: Path) -> Iterator[HostsCluster]:
    """The service is the sample, with its modules' files in the test's folder."""
    folder.chmod(0o1777)
    note = script(folder / "note", f"echo $PAM_TYPE $PAM_USER $(id -u) >>{folder}/sessions")
    sample = (SOURCE / "systemd/rankd.pam").read_text()
    Path("pam.d").mkdir()
    Path("pam.d/rankd").write_text(
        sample.replace("pam_access.so", f"pam_access.so accessfile={folder}/access.conf")
        .replace("pam_limits.so", f"pam_limits.so conf={folder}/limits.conf")
        + f"session required pam_exec.so {note}\n")
    Path("access.conf").write_text("-:bob:rankd\n")
    Path("limits.conf").write_text(
        "@team hard nofile 333\nalice - memlock 48\nalice - priority 7\n")
    Path("pam.d/other").write_text("account required pam_permit.so\n"
                                   "session required pam_permit.so\n")
    set_shadow()
    for name in "pam.d", "shadow":
        subprocess.run(["mount", "--bind", name, f"/etc/{name}"], check=True)
    yield site.hosts(2, node_settings='pam_service = "rankd"')
    subprocess.run(["umount", "/etc/pam.d", "/etc/shadow"], check=True)


def sessions() -> list[str]:
    return Path("sessions").read_text().splitlines() if Path("sessions").exists() else []


def test_pam_access_is_asked_for_each_job(hosts: HostsCluster, programs: Path) -> None:
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    refused = bob.run("rankrun", "-n", 1, "touch", "ran").expect(125)
    # It is tried on both nodes.
    assert "n2: the account stack of the PAM service rankd does not admit bob" in refused.stderr
    assert not Path("ran").exists() and not sessions()
    world = alice.run("rankrun", "-ppn", 1, programs / "steps.openmpi", "init", "world", "finalize")
    assert world.expect().stdout.count("size=2") == 2
    Path("access.conf").write_text("-:alice:ALL\n")
    alice.run("rankrun", "-n", 1, "true").expect(125)
    bob.run("rankrun", "-n", 1, "true").expect()
    assert not any(node["drained"] for node in hosts.nodes().values())


def test_a_session_lasts_as_long_as_its_job_and_limits_it(hosts: HostsCluster, programs: Path,
                                                          gate: Gate) -> None:
    alice = User("alice", hosts, programs)
    job = alice.start("rankrun", "-n", 1, gate, "sh", "-c", "ulimit -Hn; ulimit -Sl; nice; id -un")
    gate.wait_for(1)
    hosts.restart("n1")
    assert sessions() == ["open_session alice 0"]
    gate.open()
    assert job.finish().expect().stdout.split() == ["333", "48", "7", "alice"]
    wait_until(lambda: sessions()[1:] == ["close_session alice 0"], "the session to be closed")
    script(Path("note"), "exit 1")
    assert "the session stack" in alice.run("rankrun", "-n", 1, "true").expect(125).stderr


def drained(hosts: HostsCluster) -> dict[str, str]:
    return {name: node["drain_reason"] for name, node in hosts.nodes().items() if node["drained"]}


def test_the_sample_refuses_locked_and_expired_accounts(hosts: HostsCluster,
                                                        programs: Path) -> None:
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    Path("access.conf").write_text("")
    bob.run("rankrun", "-n", 1, "true").expect()
    for change, words in [({"password": "!$6$salt$hash"}, "the account is locked"),
                          ({"expiry": "1"}, "Your account has expired")]:
        set_shadow(**change)
        refused = bob.run("rankrun", "-n", 1, "touch", "ran").expect(125)
        assert "does not admit bob" in refused.stderr and words in refused.stderr
        alice.run("rankrun", "-n", 1, "true").expect()
    assert not Path("ran").exists() and not drained(hosts)


def test_a_node_that_admits_nobody_is_drained(hosts: HostsCluster, programs: Path) -> None:
    alice = User("alice", hosts, programs)
    service = Path("pam.d/rankd").read_text()
    Path("broken").write_text(service + "session required pam_misspelt.so\n")
    Path("empty").touch()
    for change, place, reason in [
            ("mount -t tmpfs tmpfs /run; echo Back at noon >/run/nologin", "/run",
             "/run/nologin exists"),
            ("mount --bind broken /etc/pam.d/rankd", "/etc/pam.d/rankd", "Module is unknown"),
            ("mount --bind empty /etc/pam.d/rankd", "/etc/pam.d/rankd", "has no account line"),
            ("mount -t tmpfs tmpfs /etc/pam.d", "/etc/pam.d", "no file /etc/pam.d/rankd")]:
        hosts.run_on("n1", change).expect()
        assert alice.run("rankrun", "-n", 1, "hostname").expect().lines == ["n2"]
        assert list(drained(hosts)) == ["n1"] and reason in drained(hosts)["n1"]
        hosts.run_on("n1", f"umount --lazy {place}").expect()
        hosts.ctl("resume", "n1").expect()
    assert alice.run("rankrun", "-n", 1, "hostname").expect().lines == ["n1"]

    hosts.configure("n1", pam_service="rnakd")
    for command in ["rankd"], ["rankd", "--check-config"]:
        refused = hosts.spawn(*command, "--config", hosts.file("n1", "toml")).finish()
        assert "there is no file /etc/pam.d/rnakd" in refused.expect(78).stderr
