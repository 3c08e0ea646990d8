"""Daemons die at each stage of a job, and every line and status still arrives exactly once."""

import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (BUILD, MPICH, OPEN_MPI, Finished, Gate, PersonalCluster, Running, Site,
                     is_alive, mpi_program, wait_until)

# rankrun talks to n1. Ranks 0 and 1 are there, and ranks 2 and 3 on n2.
VICTIMS = [("n1",), ("n2",), ("controller",), ("controller", "n1", "n2")]
each_victim = pytest.mark.parametrize("victims", VICTIMS, ids="+".join)
CODES = [0, 1, 2, 3]


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(2, topology="package:1 core:2 pu:1")


def start(cluster: PersonalCluster, script: str) -> Running:
    """Four ranks, each of which exits with its own number."""
    return cluster.start("-n", 4, "sh", "-c", f"{script}; exit $RANKD_RANK")


def finish(job: Running) -> Finished:
    done = job.finish().expect(1)
    assert done.column("code") == CODES and set(done.column("outcome")) == {"exited"}
    return done


def freeze(cluster: PersonalCluster, *daemons: str) -> None:
    """What is sent to them from now on dies with them."""
    for daemon in daemons:
        os.kill(cluster.pid(daemon), signal.SIGSTOP)


def unread_by_controller(cluster: PersonalCluster) -> int:
    port = int((cluster.state_dir("controller") / "address").read_text().split(":")[-1])
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()[1:]]
    return sum(int(row[4].split(":")[1], 16) for row in rows if row[1].endswith(f":{port:04X}"))


@pytest.mark.parametrize("victim", ["controller", "n1"])
@pytest.mark.parametrize("mode", [(), ("--detach",)], ids=["attached", "detached"])
def test_during_the_submission(cluster: PersonalCluster, victim: str,
                               mode: tuple[str, ...]) -> None:
    freeze(cluster, "controller")
    job = cluster.start(*mode, "-n", 4, "sh", "-c", "echo $RANKD_RANK >>ran",
                        env={"BALLAST": "x" * 10_000})
    wait_until(lambda: unread_by_controller(cluster) > 10_000, "the request to be sent on")
    cluster.kill(victim)
    if victim != "controller":
        os.kill(cluster.pid("controller"), signal.SIGCONT)
    cluster.up()
    job.finish().expect()
    (only,) = cluster.jobs()
    cluster.ctl("wait", only["job"]).expect()
    assert sorted(Path("ran").read_text().split()) == ["0", "1", "2", "3"]


@each_victim
def test_during_the_launch(cluster: PersonalCluster, gate: Gate, victims: tuple[str, ...]) -> None:
    freeze(cluster, "n2")
    job = start(cluster, f"echo $RANKD_RANK; {gate}")
    assert set(gate.wait_for(2)) == {0, 1}
    cluster.kill(*victims)
    if "n2" not in victims:
        os.kill(cluster.pid("n2"), signal.SIGCONT)
    cluster.up()
    gate.open()
    assert finish(job).lines == ["0", "1", "2", "3"]
    assert len(gate.arrivals()) == 4


@pytest.mark.parametrize(("victims", "library"),
                         [*((victims, OPEN_MPI) for victims in VICTIMS), (VICTIMS[-1], MPICH)],
                         ids=lambda value: value if isinstance(value, str) else "+".join(value))
def test_during_a_fence(cluster: PersonalCluster, gate: Gate, victims: tuple[str, ...],
                        library: str) -> None:
    job = start(cluster, f"{mpi_program('steps', library)} 3@run={gate} init world finalize")

    def waits_for(text: str) -> None:
        wait_until(lambda: text in cluster.ctl("show", 1).stdout, f"the job to wait for {text}")

    waits_for("to reach MPI_Init")
    gate.wait_for(1)
    freeze(cluster, *victims)
    gate.open()
    cluster.kill(*victims)
    cluster.up()
    assert finish(job).lines == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


@each_victim
def test_during_output(cluster: PersonalCluster, site: Site, victims: tuple[str, ...]) -> None:
    before, after = site.gate(), site.gate()
    # A write for each line: half a line from a rank that is starved of CPU would pass as a prompt.
    count = 'stdbuf -oL seq -f "$RANKD_RANK %100.0f"'
    job = start(cluster, f"{count} 1 500; {before}; {count} 501 1500; {after}; {count} 1501 20000")
    before.wait_for(4)
    freeze(cluster, *victims)
    before.open()
    after.wait_for(4)
    after.open()
    cluster.kill(*victims)
    cluster.up()
    by_rank: dict[str, list[int]] = {}
    for rank, number in map(str.split, finish(job).stdout.splitlines()):
        by_rank.setdefault(rank, []).append(int(number))
    assert [numbers == list(range(1, 20_001)) for numbers in by_rank.values()] == [True] * 4


@each_victim
def test_during_input(cluster: PersonalCluster, victims: tuple[str, ...]) -> None:
    # More than a pipe holds, so the write returns only once rankrun has sent some of it on.
    lost = random.Random(1).randbytes(500_000)
    job = cluster.start("-n", 4, "--stdin", "all", "sh", "-c",
                        "read -r line; echo $line; cat >in.$RANKD_RANK; exit $RANKD_RANK",
                        stdin=subprocess.PIPE)
    assert job.process.stdin
    with job.process.stdin as pipe:
        pipe.write(b"first\n")
        pipe.flush()
        job.wait_for_stdout("first", 4)
        freeze(cluster, *victims)
        pipe.write(lost)
        cluster.kill(*victims)
        cluster.up()
        pipe.write(b"last")
    assert finish(job).lines == ["first"] * 4
    assert [Path(f"in.{rank}").read_bytes() == lost + b"last" for rank in range(4)] == [True] * 4


@each_victim
def test_during_the_exits(cluster: PersonalCluster, gate: Gate, victims: tuple[str, ...]) -> None:
    # n2's shepherd has no output to hand over, so it ends too, and leaves only its journal.
    job = cluster.start("-n", 4, gate, "sh", "-c",
                        "[ $RANKD_RANK -gt 1 ] || echo bye; exit $RANKD_RANK")
    pids = [*gate.wait_for(4).values(), cluster.shepherds("n2")[0].pid]
    freeze(cluster, *victims)
    gate.open()
    wait_until(lambda: not any(map(is_alive, pids)), "the ranks to end")
    cluster.kill(*victims)
    cluster.up()
    assert finish(job).lines == ["bye"] * 2


def test_at_random_moments_of_many_short_jobs(cluster: PersonalCluster) -> None:
    """A job that meets an outage before it is taken is refused. No other outcome will do."""
    dice = random.Random(1)
    taken = 0
    for _ in range(12):
        jobs = [start(cluster, f"echo $RANKD_RANK | tee -a ran.{taken + at}") for at in range(3)]
        marker = Path(f"ran.{taken + dice.randrange(2)}")
        wait_until(marker.exists, "a job to start")
        cluster.kill(*dice.choice(VICTIMS))
        cluster.up()
        for job in jobs:
            ran = Path(f"ran.{taken}")
            taken += 1
            if job.finish().report["state"] == "refused":
                assert not ran.exists()
            else:
                assert finish(job).lines == sorted(ran.read_text().split()) == list("0123")


def test_an_upgrade_of_the_programs(cluster: PersonalCluster, gate: Gate, folder: Path) -> None:
    def install() -> None:
        """As a package does it: each program becomes another file."""
        shutil.rmtree(folder / "bin", ignore_errors=True)
        shutil.copytree(BUILD / "bin", folder / "bin")

    def restart() -> None:
        cluster.kill(*cluster.daemons, number=signal.SIGTERM)
        cluster.spawn(folder / "bin/rankctl", "up", "--dir", cluster.dir).finish().expect()

    install()
    restart()
    job = start(cluster, f"{mpi_program()} init run={gate} world finalize")
    gate.wait_for(4)
    install()
    sharing = ("--if-busy", "share", "-n", 4, "echo", "new")
    assert cluster.run(*sharing).expect().lines == ["new"] * 4
    restart()
    assert os.readlink(f"/proc/{cluster.shepherds('n2')[0].pid}/exe").endswith("(deleted)")
    assert os.readlink(f"/proc/{cluster.pid('n2')}/exe") == str(folder / "bin/rankd")
    gate.open()
    assert finish(job).lines == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]
    assert cluster.run(*sharing).expect().lines == ["new"] * 4


def test_sigterm_ends_rankrun_while_the_controller_is_away(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1)
    job = cluster.start("--grace", 0.1, "-n", 1, gate)
    [rank] = gate.wait_for(1).values()
    cluster.kill("controller")
    job.wait_for_stderr("still trying")
    job.signal(signal.SIGTERM)
    job.finish().expect(143)
    cluster.up()
    wait_until(lambda: not is_alive(rank), "the abandoned rank to be killed")


def test_attach_can_begin_while_the_controller_is_away(cluster: PersonalCluster) -> None:
    job = cluster.detach("-n", 1, "echo", "kept")
    cluster.kill("controller")
    attached = cluster.spawn("rankctl", "attach", job)
    cluster.ctl("show", job).expect(125)
    cluster.up()
    assert attached.finish().expect().lines == ["kept"]


def test_an_unanswered_submission_may_have_started(cluster: PersonalCluster) -> None:
    freeze(cluster, "controller")
    job = cluster.run("--timeout", 0.1, "--grace", 0, "-n", 1, "sleep", "infinity").expect(125)
    os.kill(cluster.pid("controller"), signal.SIGCONT)
    assert "If the job has started, it will be killed" in job.stderr
    cluster.run("-n", 4, "true").expect()
