"""`rankctl up` and `down`, and what an ordinary user can do with no set-up."""

import os
import shutil
from pathlib import Path

from harness import Gate, Launcher, Site, is_alive, mpi_program, need_root, product

PROGRAMS = ("rankrun", "rankctl", "rankd", "rankctld", "rankd-shepherd")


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
