"""rankctl finds the runs on this host that have no cluster."""

import json
import os
import pwd
import re
import shutil
import signal
import sys
from pathlib import Path

from harness import Cluster, Gate, Launcher, Site, need_root, wait_until
from harness.bare_hosts import BareHosts
from harness.stacks import ctl, running_job, sample


def as_user(uid: int) -> tuple[str | int, ...]:
    return "setpriv", "--reuid", uid, "--regid", uid, "--clear-groups"


def listed(launcher: Launcher, *options: str) -> list[str]:
    jobs = json.loads(ctl(launcher, "jobs", "--json", "--active", *options).expect().out)["jobs"]
    return [job["job"] for job in jobs]


def check_commands(launcher: Launcher, gate: Gate, *placement: str) -> None:
    run = launcher.start(*placement, "-n", 2, "bash", "-c",
                         f"trap 'echo heard $RANKD_JOB' USR1; {gate}; exec sleep 600")
    gate.wait_for(2)
    job = running_job(launcher, run)
    assert job == str(run.pid)
    assert json.loads(ctl(launcher, "show", job, "--json").expect().out)["state"] == "running"
    assert [stack["ranks"] for stack in sample(launcher, job)["stacks"]] == ["0-1"]
    ctl(launcher, "signal", job, "USR1").expect()
    run.wait_for_stdout(f"heard {job}", 2)
    waiting = launcher.spawn("rankctl", "wait", job)
    wait_until(lambda: Path(f"/proc/{run.pid}/net/unix").read_text().count("@rankd/run/") > 1,
               "its connection")
    ctl(launcher, "top", job).expect()
    ctl(launcher, "cancel", job).expect()
    assert f"cancelled by {pwd.getpwuid(os.getuid()).pw_name}" in run.finish().expect(143).stderr
    waiting.finish().expect(143)
    assert listed(launcher) == []
    assert f"you run no job {job}" in ctl(launcher, "show", job).expect(125).stderr


def test_a_standalone_run(standalone: Launcher, gate: Gate) -> None:
    check_commands(standalone, gate)


def test_a_run_on_daemons_of_its_own(site: Site, gate: Gate) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        check_commands(hosts, gate, "--rsh", "rsh", "--host", "n1,n2", "--bind-to", "none")


def test_beside_a_cluster(cluster: Cluster, gate: Gate) -> None:
    theirs = cluster.detach("-n", 1, gate)
    run = cluster.start("--standalone", "-n", 1, gate)
    gate.wait_for(2)
    assert listed(cluster) == [theirs, str(run.pid)]
    assert listed(cluster, "--standalone") == [str(run.pid)]
    assert listed(cluster, "--dir", str(cluster.dir)) == [theirs]
    run.signal(signal.SIGSTOP)
    assert "is suspended" in cluster.ctl("jobs").expect().stderr
    run.signal(signal.SIGCONT)
    cluster.ctl("cancel", run.pid).expect()
    run.finish().expect(143)
    gate.open()
    cluster.ctl("wait", theirs).expect()


def test_only_the_owner_and_root_reach_it(standalone: Launcher, gate: Gate, folder: Path) -> None:
    need_root("to act as other users")
    for name in "rankrun", "rankctl", "rankd-shepherd", "rankd-unwind":
        shutil.copy(standalone.programs / name, folder)
    owner, stranger = as_user(61005), as_user(61006)
    run = standalone.spawn(*owner, "./rankrun", "-n", 1, gate)
    gate.wait_for(1)
    job = str(run.pid)
    assert "flock" in standalone.spawn(*owner, "./rankctl", "stacks", job).finish().expect().stdout
    assert ctl(standalone, "exec", job, "--", "id", "-u").expect().stdout == "61005\n"
    assert listed(standalone) == [job]

    assert job not in standalone.spawn(*stranger, "./rankctl", "jobs").finish().expect().stdout
    standalone.spawn(*stranger, "./rankctl", "cancel", job).finish().expect(125)
    [name] = set(re.findall(r"@(rankd/run/\S+)", Path("/proc/net/unix").read_text()))
    knock = ("import socket; door = socket.socket(socket.AF_UNIX); "
             f"door.connect('\\0{name}'); print(door.recv(1))")
    assert standalone.spawn(*stranger, sys.executable, "-c", knock).finish().stdout == "b''\n"
    gate.open()
    run.finish().expect()
