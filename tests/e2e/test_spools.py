"""The limits on the output that a node keeps, for each user and in all, and its removal."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import Cluster, Gate, Site, is_alive, need_root, wait_until
from harness.api import Api, refusal
from harness.users import User

MIB = 1 << 20
DROPPED = "the rest was dropped when the job was stopped"


def write(size: int) -> str:
    return f"yes {1023 * 'x'} | head -c {size}"


def spools(cluster: Cluster, node: str = "n1") -> list[Path]:
    return list((cluster.state_dir(node) / "spool").iterdir())


def kept(cluster: Cluster) -> int:
    return sum(spool.stat().st_size for spool in spools(cluster))


def submit(user: User, command: str) -> str:
    return user.run("rankrun", "--detach", "-n", 1, "sh", "-c", command).expect().stdout.strip()


def expect_cut(cluster: Cluster, job: str, limit: str) -> None:
    cluster.ctl("wait", job).expect(125)
    report = cluster.show(job)
    assert f"n1: the job's output is over the limit of {limit}" in report["message"]
    assert [(loss["ranks"], loss["reason"]) for loss in report["lost_output"]] == [("0", DROPPED)]


def test_one_users_output_leaves_room_for_anothers(site: Site, programs: Path) -> None:
    hosts = site.hosts(1, node_settings=f"spool_user_limit_bytes = {10 * MIB}\n"
                                        f"spool_total_limit_bytes = {16 * MIB}")
    alice, bob = (User(name, hosts, programs) for name in ("alice", "bob"))
    flood = submit(alice, f"exec yes {1023 * 'x'}")
    expect_cut(hosts, flood, f"{10 * MIB} bytes for one user's spools")
    cut = alice.run("rankctl", "attach", flood).expect(125)
    assert set(cut.lines) == {1023 * "x"} and len(cut.out) > 8 * MIB and "cut short" in cut.stderr
    assert kept(hosts) == 9 * MIB
    assert alice.run("rankctl", "attach", submit(alice, "echo small")).expect().lines == ["small"]

    hosts.restart("n1")
    expect_cut(hosts, submit(alice, write(2 * MIB)), f"{10 * MIB} bytes for one user's spools")
    whole = submit(bob, write(3 * MIB))
    assert len(bob.run("rankctl", "attach", whole).expect().out) == 3 * MIB
    expect_cut(hosts, submit(bob, write(3 * MIB)), f"{16 * MIB} bytes for all spools")

    assert "belongs to alice" in bob.run("rankctl", "remove-output", flood).expect(125).stderr
    alice.run("rankctl", "remove-output", flood, flood).expect()
    again = submit(alice, write(6 * MIB))
    alice.run("rankctl", "wait", again).expect()
    hosts.ctl("remove-output", "--user", "alice").expect()
    assert "no longer keeps" in alice.run("rankctl", "attach", again).expect(125).stderr
    assert len(spools(hosts)) == 2
    assert len(bob.run("rankctl", "attach", whole).expect().out) == 3 * MIB
    assert f"alice (uid 61001) on head asked to remove the output of job {flood}" in hosts.log()


def test_by_default_one_user_cannot_fill_the_disk(site: Site, programs: Path) -> None:
    need_root("to mount a small file system")
    disk = site.folder()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "tmpfs", disk], check=True)
    try:
        hosts = site.hosts(1)
        hosts.restart("n1", state_dir=disk)
        alice, bob = (User(name, hosts, programs) for name in ("alice", "bob"))
        expect_cut(hosts, submit(alice, write(12 * MIB)), "")
        whole = bob.run("rankctl", "attach", submit(bob, write(6 * MIB))).expect()
        assert len(whole.out) == 6 * MIB
        sizes = sorted(spool.stat().st_size for spool in (disk / "spool").iterdir())
        assert 7 * MIB < sizes[-1] <= 0.9 * 64 * MIB / 8
        hosts.kill("n1")
        hosts.configure("n1", state_dir=hosts.state_dir("n1"))
        hosts.up()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_many_small_jobs_at_once_all_keep_their_output(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:16 pu:1")
    cluster.restart("n1", spool_user_limit_bytes=100_000)
    jobs = [cluster.detach("-n", 1, "sh", "-c", f"echo {n}; {gate}; echo done") for n in range(16)]
    gate.wait_for(16)
    gate.open()
    for number, job in enumerate(jobs):
        assert cluster.ctl("attach", job).expect().stdout == f"{number}\ndone\n"


def test_spools_of_the_first_release_count_and_stay_whole(site: Site) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    old = cluster.detach("-n", 1, "sh", "-c", write(4 * MIB))
    cluster.ctl("wait", old).expect()
    # That release noted no spool's user.
    shutil.rmtree(cluster.state_dir("n1") / "spool-owners")
    cluster.restart("n1", spool_total_limit_bytes=3 * MIB)
    assert len(cluster.ctl("attach", old).expect().out) == 4 * MIB
    expect_cut(cluster, cluster.detach("-n", 1, "echo", "more"), f"{3 * MIB} bytes for all spools")
    cluster.ctl("remove-output", old).expect()
    cluster.ctl("wait", cluster.detach("-n", 1, "sh", "-c", write(2 * MIB))).expect()


def test_a_shepherd_that_goes_on_writing_is_killed(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    job = cluster.detach("-n", 1, "--grace", 600, "sh", "-c", f"trap '' TERM; exec {gate}")
    gate.wait_for(1)
    cluster.restart("n1", spool_user_limit_bytes=10 * MIB)
    [shepherd], [spool] = cluster.shepherds("n1"), spools(cluster)
    # The test writes in the shepherd's place.
    with spool.open("ab", buffering=0) as file:
        file.write(bytes(10 * MIB))
        wait_until(lambda: file.write(bytes(100)) and not is_alive(shepherd.pid), "its end")
    expect_cut(cluster, job, f"{10 * MIB} bytes for one user's spools")
    # The last of those writes may have come after the shortening.
    wait_until(lambda: kept(cluster) - 9 * MIB in (0, 100), "the spool to be shortened")


def test_removal_needs_the_jobs_end_and_names_a_node_that_is_away(site: Site, gate: Gate) -> None:
    cluster = site.cluster(2, topology="core:2 pu:1")
    api = Api(cluster)
    ended, running = (cluster.detach("--name", "pair", "-ppn", 1, "sh", "-c", command)
                      for command in ("echo one", f"echo two; {gate}"))
    cluster.ctl("wait", ended).expect()
    assert refusal(api.RemoveOutput, job=int(running)).startswith(
        f"FAILED_PRECONDITION: job {running} has not ended")
    assert refusal(api.RemoveOutput, job=99) == "NOT_FOUND: there is no job 99"
    assert "give a job's number" in cluster.ctl("remove-output").expect(125).stderr
    cluster.ctl("remove-output", "pair").expect()
    gate.open()
    assert cluster.ctl("attach", running).expect().lines == ["two", "two"]
    assert len(spools(cluster, "n1")) == len(spools(cluster, "n2")) == 1

    cluster.kill("n2", number=signal.SIGTERM)
    wait_until(lambda: cluster.nodes()["n2"]["state"] == "silent", "n2's silence")
    assert f"job {running}: n2, which holds this output, is out of contact" in cluster.ctl(
        "remove-output", running).expect(125).stderr
    assert not spools(cluster, "n1")
    cluster.up()
    api.RemoveOutput(job=int(running))
    assert not spools(cluster, "n2") and not os.listdir(cluster.state_dir("n2") / "spool-owners")
