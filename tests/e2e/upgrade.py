"""Upgrades from an older build, and clusters that mix the two. scripts/test-upgrade runs this."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import (BUILD, MPICH, OPEN_MPI, Finished, Gate, PersonalCluster, Running, Site,
                     is_alive, mpi_program, synthetic_topology, wait_until)
from harness.api import Api, spec
from harness.bare_hosts import BareHosts

VERSIONS = {"old": Path(os.environ["RANKD_OLD_PROGRAMS"]), "new": BUILD / "bin"}
PROGRAMS = "rankrun", "rankctl", "rankd", "rankctld", "rankd-shepherd"
DAEMONS = "controller", "n1", "n2"
CORES = 32
# Ranks 0 and 1 are on n1, where rankrun connects, and ranks 2 and 3 on n2.
FOUR = "-n", 4, "-ppn", 2
WORLD = [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


class MixedCluster(PersonalCluster):
    """Each daemon has an installation of its own. The old rankctl writes their settings."""

    def __init__(self, folder: Path) -> None:
        machine = synthetic_topology(folder / "machine.xml", f"core:{CORES} pu:1")
        super().__init__(folder, 2, "--topology", machine)
        self.programs = VERSIONS["old"]
        super().up()
        self.kill(*DAEMONS, number=signal.SIGTERM)
        for daemon in DAEMONS:
            self.install(daemon, "old")

    def programs_of(self, daemon: str) -> Path:
        return self.folder / daemon

    def install(self, daemon: str, version: str) -> None:
        """As a package does it: each program becomes another file."""
        folder = self.programs_of(daemon)
        folder.mkdir(exist_ok=True)
        for name in PROGRAMS:
            Path(shutil.copy(VERSIONS[version] / name, folder / "draft")).rename(folder / name)

    def upgrade(self, *daemons: str, number: int = signal.SIGTERM) -> None:
        for daemon in daemons:
            self.install(daemon, "new")
        self.kill(*daemons, number=number)
        self.up()

    def up(self) -> None:
        def joined() -> bool:
            listing = self.ctl("nodes", "--json")
            return listing.code == 0 and all(
                node["state"] == "up" for node in json.loads(listing.out)["nodes"])

        for daemon in DAEMONS:
            if not self.is_running(daemon):
                self.start_daemon(daemon)
        wait_until(joined, "every node to join")


def counts(lines: list[str]) -> dict[int, int]:
    """How far each rank counted, which it must have done from 1, with no gap or repeat."""
    reached: dict[int, int] = {}
    for rank, number in (map(int, line.split()) for line in lines):
        assert number == reached.get(rank, 0) + 1, f"rank {rank} after {reached.get(rank)}"
        reached[rank] = number
    return reached


def exited_with_their_ranks(job: Running) -> Finished:
    done = job.finish().expect(1)
    assert done.column("code") == [0, 1, 2, 3] and set(done.column("outcome")) == {"exited"}
    return done


def includes(new: Any, old: Any) -> bool:
    """A later version may add fields."""
    if isinstance(old, dict):
        return all(key in new and includes(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return bool(new == old)


def check_new_jobs(cluster: MixedCluster) -> None:
    """Wire-up, output, input and spools across both nodes, with each version of the commands."""
    data = random.Random(1).randbytes(1 << 20)
    count = 'stdbuf -oL seq -f "$RANKD_RANK %80.0f" 20000; exit $RANKD_RANK'
    for cluster.programs in VERSIONS.values():
        for library in OPEN_MPI, MPICH:
            steps = mpi_program("steps", library), "init", "world", "finalize"
            assert cluster.run(*FOUR, *steps).expect().lines == WORLD
        done = exited_with_their_ranks(cluster.start(*FOUR, "sh", "-c", count))
        assert counts(done.stdout.splitlines()) == dict.fromkeys(range(4), 20_000)
        assert cluster.run(*FOUR, "--stdin", 3, "cat", input=data).expect().out == data
        spooled = cluster.ctl("attach", cluster.detach(*FOUR, "sh", "-c", count)).expect(1)
        assert counts(spooled.stdout.splitlines()) == dict.fromkeys(range(4), 20_000)


@pytest.fixture
def old(site: Site) -> MixedCluster:
    return site.start(MixedCluster(site.folder()))


@pytest.mark.parametrize(("stages", "number"), [
    pytest.param([DAEMONS], signal.SIGTERM, id="all at once"),
    pytest.param([DAEMONS], signal.SIGKILL, id="after a crash"),
    pytest.param([["controller"], ["n1"], ["n2"]], signal.SIGTERM, id="controller first"),
    pytest.param([["n2"], ["n1"], ["controller"]], signal.SIGTERM, id="controller last")])
def test_running_jobs_go_on(site: Site, old: MixedCluster, stages: list[list[str]],
                            number: int) -> None:
    gate = site.gate()
    flow = """while [ ! -e enough ]; do echo $RANKD_RANK $((n += 1)); sleep 0.05; done
              echo $RANKD_RANK $n >>$0; exit $RANKD_RANK"""
    flowing = old.start(*FOUR, "sh", "-c", flow, "flowing")
    flowing.wait_for_stdout(" 10\n", 4)
    detached = old.detach(*FOUR, "sh", "-c", flow, "detached")
    attached = old.spawn(old.programs / "rankctl", "attach", detached)
    attached.wait_for_stdout(" 10\n", 4)
    reading = old.start(*FOUR, "--stdin", 3, "cat", stdin=subprocess.PIPE)
    assert reading.process.stdin
    os.write(reading.process.stdin.fileno(), b"before\n")
    reading.wait_for_stdout("before")

    # Rank 3 is late, so that the others wait in the fence of MPI_Init, or of MPI_Finalize.
    late, fenced = f"3@run={gate}", []
    for library in OPEN_MPI, MPICH:
        steps = *FOUR, mpi_program("steps", library)
        fenced.append(old.start(*steps, late, "init", "world", "finalize"))
        fenced[-1].wait_for_stderr("to reach MPI_Init")
        fenced.append(old.start(*steps, "init", "world", late, "finalize"))
        fenced[-1].wait_for_stdout("size=4", 4)
    gate.wait_for(len(fenced))

    for daemons in stages:
        old.upgrade(*daemons, number=number)
        old.programs = VERSIONS["new"]
        assert old.run(*FOUR, "echo", "new").expect().lines == ["new"] * 4
        # Output is flowing again.
        flowing.wait_for_stdout("\n", flowing.stdout.count("\n") + 40)

    gate.open()
    assert [job.finish().expect().lines for job in fenced] == [WORLD] * len(fenced)
    with reading.process.stdin as pipe:
        pipe.write(b"after\n")
    assert reading.finish().expect().stdout == "before\nafter\n"
    Path("enough").touch()
    for name, done in [("flowing", exited_with_their_ranks(flowing)),
                       ("detached", attached.finish().expect(1)),
                       ("detached", old.ctl("attach", detached).expect(1))]:
        rows = map(str.split, Path(name).read_text().splitlines())
        written = {int(rank): int(count) for rank, count in rows}
        assert counts(done.stdout.splitlines()) == written and len(written) == 4
    assert [rank["code"] for rank in old.show(detached)["ranks"]] == [0, 1, 2, 3]
    check_new_jobs(old)


def test_old_shepherds_are_still_under_control(site: Site, old: MixedCluster) -> None:
    gate = site.gate()
    killed = old.detach("-H", "n2", "-n", 1, gate)
    gate.wait_for(1)
    (shepherd,) = old.shepherds("n2")
    cancelled, signalled = (old.detach(*FOUR, gate) for _ in range(2))
    gate.wait_for(9)
    ended_meanwhile = old.start(*FOUR, early := site.gate(), "sh", "-c", "exit $RANKD_RANK")
    ranks = early.wait_for(4).values()
    old.kill(*DAEMONS)
    early.open()
    wait_until(lambda: not any(map(is_alive, ranks)), "the ranks to end")
    for daemon in DAEMONS:
        old.install(daemon, "new")
    old.programs = VERSIONS["new"]
    old.up()

    exited_with_their_ranks(ended_meanwhile)
    inside = old.ctl("exec", cancelled, "--rank", 3, "--", "printenv", "RANKD_RANK")
    assert inside.expect().stdout == "3\n"
    os.kill(shepherd.pid, signal.SIGKILL)
    old.ctl("cancel", cancelled).expect()
    old.ctl("signal", signalled, "USR1").expect()
    assert [old.ctl("wait", job).code for job in (killed, cancelled, signalled)] == [
        125, 128 + signal.SIGTERM, 128 + signal.SIGUSR1]


def test_the_controllers_records_stay(site: Site, old: MixedCluster) -> None:
    api, gate = Api(old), site.gate()
    spooled = old.detach(*FOUR, "sh", "-c", "echo $RANKD_RANK; exit $RANKD_RANK")
    old.ctl("wait", spooled).expect(1)
    old.run(*FOUR, mpi_program(), "init", "2@abort=9", "pause").expect(9)
    old.run("-n", 1, "--timeout", 0.1, gate).expect(124)
    keyed = api.submit(spec("true"), idempotency_key="once")
    api.wait(keyed)
    old.ctl("backup", "old.db").expect()
    history = old.jobs(), [old.show(job["job"]) for job in old.jobs()]
    allocation = api.allocate({"name": "n1", "cpus": "5"})
    running = api.submit(spec(gate), allocation=allocation)
    waiting = api.submit(spec("printenv", "WORDS", environment=[b"WORDS=my turn"]),
                         allocation=allocation)
    wait_until(lambda: api.state(running) == "JOB_STATE_RUNNING", "the job's start")
    old.ctl("drain", "n2", "--reason", "bad DIMM").expect()

    old.upgrade(*DAEMONS)
    old.programs, api = VERSIONS["new"], Api(old)
    ended = [job for job in old.jobs() if job["state"] == "ended"]
    assert includes([ended, [old.show(job["job"]) for job in ended]], list(history))
    assert old.ctl("attach", spooled).expect(1).lines == ["0", "1", "2", "3"]
    assert api.submit(spec("true"), idempotency_key="once") == keyed
    assert "bad DIMM" in old.ctl("nodes").expect().stdout
    assert api.state(waiting) == "JOB_STATE_WAITING"
    gate.open()
    assert (api.wait(running).exit_code, api.wait(waiting).exit_code) == (0, 0)
    assert api.lines(waiting) == ["my turn"]
    assert old.show(str(waiting))["ranks"][0]["cpus"] == "5"
    assert api.submit(spec("true")) == waiting + 1
    api.ReleaseAllocation(allocation=allocation)
    assert next(api.WatchJob(job=int(spooled))).submitted.spec.environment
    assert not next(api.WatchJob(job=waiting)).submitted.spec.environment
    assert "of 3 jobs" in old.ctl("erase-environments").expect().stdout
    assert not next(api.WatchJob(job=int(spooled))).submitted.spec.environment

    old.kill("controller")
    shutil.rmtree(old.state_dir("controller"))
    old.spawn(old.programs / "rankctld", "--config", old.file("controller", "toml"), "--import",
              "old.db").finish().expect()
    old.up()
    assert includes(old.jobs(), history[0])


@pytest.mark.parametrize("newer", [daemons for size in range(4)
                                   for daemons in itertools.combinations(DAEMONS, size)],
                         ids=lambda daemons: "new " + ("+".join(daemons) or "commands"))
def test_versions_mix(old: MixedCluster, newer: tuple[str, ...]) -> None:
    old.upgrade(*newer)
    check_new_jobs(old)


def test_a_sweep_goes_on_and_its_journal_resumes(site: Site, old: MixedCluster) -> None:
    gate = site.gate()
    Path("data").write_text("carried\n")
    sweep = ("--array", "1-6", "--max-parallel", 2, "--journal", "done", "--preload-files", "data",
             gate, "sh", "-c", f"cat data; [ $RANKD_ITEM != 5 -o -e {Path.cwd()}/mended ]")
    job = old.start(*sweep)
    gate.wait_for(2)
    old.upgrade(*DAEMONS)
    gate.open()
    assert job.finish().expect(1).lines == 6 * ["carried"]
    Path("mended").touch()
    old.programs = VERSIONS["new"]
    resumed = old.run(*sweep).expect()
    assert resumed.lines == ["carried"] and "skipping 5 of 6" in resumed.stderr


def test_an_old_rankd_starts_new_shepherds(old: MixedCluster) -> None:
    """It does so between the unpacking of a package and the restart."""
    old.install("n2", "new")
    check_new_jobs(old)


def test_a_running_cluster_on_real_hosts_is_extended_and_stopped(site: Site, gate: Gate) -> None:
    with BareHosts(site.folder(), 3) as hosts:
        up = "up", "--dir", "kept", "--rsh", "rsh", "--host"
        hosts.spawn(VERSIONS["old"] / "rankctl", *up, "n[1-2]").finish().expect()
        hosts.env["RANKD_SOCKET"] = os.path.abspath("kept/rankd.sock")
        job = hosts.start("-ppn", 1, gate, "hostname")
        gate.wait_for(2)
        hosts.spawn("rankctl", *up, "n[1-3]").finish().expect()
        gate.open()
        assert job.finish().expect().lines == ["n1", "n2"]
        assert hosts.run("-ppn", 1, "hostname").expect().lines == hosts.names
        hosts.shell("rankctl down --dir kept").expect()
        wait_until(lambda: not hosts.leftovers(), "the daemons to leave")
