"""Jobs pass PAM's account and session stacks, with the system's own modules."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Gate, HostsCluster, Site, script, wait_until
from harness.users import User

pytestmark = pytest.mark.skipif("RANKD_PAM" in (BUILD / "left-out.txt").read_text(),
                                reason="this build has no libpam")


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
    subprocess.run(["mount", "--bind", "pam.d", "/etc/pam.d"], check=True)
    yield site.hosts(2, node_settings='pam_service = "rankd"')
    subprocess.run(["umount", "/etc/pam.d"], check=True)


def sessions() -> list[str]:
    return Path("sessions").read_text().splitlines() if Path("sessions").exists() else []


def test_pam_access_is_asked_for_each_job(hosts: HostsCluster, programs: Path) -> None:
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    refused = bob.run("rankrun", "-n", 1, "touch", "ran").expect(125)
    assert "n1: the account stack of the PAM service rankd does not admit bob" in refused.stderr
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
