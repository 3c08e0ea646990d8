"""`rankctl up` and `down`, and what an ordinary user can do with no set-up."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from harness import Gate, Launcher, Site, is_alive, mpi_program, need_root, product

PROGRAMS = ("rankrun", "rankctl", "rankd", "rankctld", "rankd-shepherd")
# A host that shares our files, and sees none of our processes.
ELSEWHERE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts", "--net", "sh",
             "-ec", 'hostname elsewhere; ip link set lo up; "$@"', "sh"]


def test_up_starts_only_what_is_missing(site: Site, gate: Gate) -> None:
    cluster = site.cluster(2)
    job = cluster.start("-ppn", 1, gate, "echo", "done")
    gate.wait_for(2)
    kept = [cluster.pid("controller"), cluster.pid("n1")]
    cluster.kill("n2")
    told = cluster.ctl("up", "--dir", cluster.dir).expect()
    assert told.stdout == f"export RANKD_SOCKET={cluster.socket}\n" and "1 of 3" in told.stderr
    assert [cluster.pid("controller"), cluster.pid("n1")] == kept
    assert [node["state"] for node in cluster.nodes().values()] == ["up", "up"]
    gate.open()
    assert job.finish().expect().lines == ["done", "done"]


def test_down_ends_the_jobs_and_keeps_their_history(site: Site, gate: Gate) -> None:
    cluster = site.cluster(2)
    job = cluster.detach("-ppn", 1, gate)
    pids = [*gate.wait_for(2).values(), *cluster.own_pids()]
    cluster.down()
    assert not any(map(is_alive, pids))
    assert "does not answer" in cluster.run("true").expect(125).stderr
    cluster.up()
    assert cluster.show(job)["stop_reason"] == "cancelled"


@pytest.mark.parametrize("is_recorded", [True, False], ids=["this release", "an older one"])
def test_up_and_down_are_refused_on_another_host(site: Site, gate: Gate, is_recorded: bool) -> None:
    need_root("to be another host")
    cluster = site.cluster(2)
    job = cluster.start("-ppn", 1, gate, "echo", "done")
    gate.wait_for(2)
    if not is_recorded:
        (cluster.dir / "rankctl.host").unlink(missing_ok=True)
    files = [cluster.file(daemon, kind) for daemon in cluster.daemons for kind in ("toml", "pid")]
    before = [path.read_text() for path in files]
    for command in "down", "up":
        refused = cluster.ctl(command, "--dir", cluster.dir, prefix=ELSEWHERE).expect(125).stderr
        assert (f"started on {socket.gethostname()}" if is_recorded else "is in use") in refused
    assert [path.read_text() for path in files] == before and cluster.socket.exists()
    gate.open()
    assert job.finish().expect().lines == ["done", "done"]


def test_another_host_takes_a_cluster_over_only_when_told_to(site: Site) -> None:
    need_root("to be another host")
    cluster = site.cluster(1)
    cluster.kill(*cluster.daemons)
    # Jobs outlive their daemons, and no other host can tell whether any has.
    record = cluster.dir / "rankctl.host"
    refused = cluster.ctl("down", "--dir", cluster.dir, prefix=ELSEWHERE).expect(125)
    assert f"remove {record}" in refused.stderr
    record.unlink()
    cluster.ctl("down", "--dir", cluster.dir, prefix=ELSEWHERE).expect()
    assert not cluster.file("controller", "toml").exists()


def test_rankrun_speaks_of_a_long_outage(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1)
    job = cluster.start("-n", 1, gate)
    gate.wait_for(1)
    cluster.kill("controller")
    job.wait_for_stderr("; still trying\n")
    cluster.up()
    job.wait_for_stderr("rankrun: the cluster is back\n")
    gate.open()
    job.finish().expect()


def test_an_ordinary_user_needs_no_set_up(standalone: Launcher, folder: Path) -> None:
    need_root("to be two users")
    for program in *map(product, PROGRAMS), mpi_program():
        shutil.copy(program, folder)
    os.chown(folder, 61001, 61001)

    def as_user(user: int, script: str, code: int = 0) -> list[str]:
        done = standalone.shell(
            script, env={"PATH": f"{folder}:/usr/bin:/bin", "HOME": str(folder)},
            prefix=["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]).expect(code)
        return done.lines + done.stderr.splitlines()

    world = f"{mpi_program().name} init world finalize"
    use_it = f"RANKD_SOCKET={folder}/cluster/rankd.sock rankrun -ppn 1"
    assert "rank=1 size=2 sum=1 shared=2 app=0" in as_user(61001, f"rankrun -n 2 {world}")
    as_user(61001, "rankctl up --dir cluster --local 2")
    assert "rank=1 size=2 sum=1 shared=1 app=0" in as_user(61001, f"{use_it} {world}")
    for other in 61002, 0:
        assert len(as_user(other, f"{use_it} id", 125)) == 1
    as_user(61001, "rankctl down --dir cluster")
