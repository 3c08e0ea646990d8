"""The limits of users and groups, and a cluster that runs jobs only in allocations."""

import json
import os
from pathlib import Path

import pytest

from harness import Gate, PersonalCluster, Site, mpi_program, synthetic_topology, wait_until
from harness.api import Api, refusal, spec
from harness.cluster import CONTROLLER
from harness.gpus import imitate_gpus
from harness.users import User


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(2, topology="core:4 pu:1")


def limit(cluster: PersonalCluster, **limits: int) -> str:
    """Gives the words for the user."""
    lines = [f"{key} = {value}" for key, value in limits.items()]
    cluster.restart(CONTROLLER, "\n".join(["[limits.each_user]", *lines]))
    return "user " + cluster.shell("id -un").stdout.strip()


def test_cores_are_counted_over_jobs_and_restarts(cluster: PersonalCluster, gate: Gate) -> None:
    user = limit(cluster, cores=5)
    for options in "", "--dry-run", "--if-busy share":
        refused = cluster.run("-n", 6, *options.split(), "true").expect(125)
        assert f"the job needs 6 cores, which is over the limit of 5 cores for {user}" in (
            refused.stderr)
    cluster.detach("-n", 3, gate)
    gate.wait_for(3)
    cluster.restart(CONTROLLER)
    waiting = cluster.start("-n", 3, "true")
    waiting.wait_for_stderr(f"the limit of 5 cores for {user} leaves no room")
    assert "limit of 5 cores" in cluster.run("-n", 3, "--if-busy", "fail", "true").stderr
    cluster.run("-n", 2, "true").expect()
    gate.open()
    waiting.finish().expect()
    cluster.run("-n", 5, "true").expect()


def test_running_and_waiting_jobs(cluster: PersonalCluster, gate: Gate) -> None:
    user = limit(cluster, running_jobs=1, waiting_jobs=2)
    jobs = [cluster.detach("-n", 1, gate) for _ in range(3)]
    assert [job.get("waiting_for") for job in cluster.jobs()] == [
        None, *2 * [f"the limit of 1 running job for {user} leaves no room"]]
    assert refusal(Api(cluster).submit, spec("true")) == (
        f"RESOURCE_EXHAUSTED: the limit of 2 waiting jobs for {user} leaves no room")
    cluster.ctl("cancel", jobs.pop()).expect()
    jobs.append(cluster.detach("-n", 1, gate))
    gate.open()
    cluster.ctl("wait", *jobs).expect()
    ended = [job for job in cluster.jobs() if job["job"] in jobs]
    assert all(one["ended"] <= other["started"] for one, other in zip(ended, ended[1:]))


def test_a_sweep_with_files_keeps_within_the_limit(cluster: PersonalCluster) -> None:
    limit(cluster, cores=2)
    Path("data").write_text("carried\n")
    done = cluster.run("--array", "1-5", "--preload-files", "data", "cat", "data").expect()
    assert done.stdout.count("carried") == 5


def test_spawned_ranks_stay_on_their_parents_cores(cluster: PersonalCluster) -> None:
    limit(cluster, cores=1, running_jobs=1)
    cluster.run("-n", 1, mpi_program("dynamic"), "spawn", 2).expect()
    assert len({job["hosts"] for job in cluster.jobs()}) == 1 and len(cluster.jobs()) == 2


def test_the_longest_time(cluster: PersonalCluster) -> None:
    user = limit(cluster, time_seconds=1)
    assert f"over the limit of 1 s for {user}" in (
        cluster.run("-n", 1, "--timeout", 2, "true").expect(125).stderr)
    assert f"the job reached the limit of 1 s for {user}" in (
        cluster.run("-n", 1, "sleep", 600).expect(124).stderr)


def test_ranks_are_warned_before_the_longest_time(cluster: PersonalCluster) -> None:
    limit(cluster, time_seconds=3601)
    job = cluster.run("--warn-signal", "USR1@1h", "-n", 1, "sleep", 600).expect(138)
    assert "SIGUSR1" in job.stderr


def test_a_group_shares_its_limit_and_holds_nobody_else_up(site: Site, programs: Path,
                                                           folder: Path, gate: Gate) -> None:
    folder.chmod(0o1777)
    machine = synthetic_topology(folder / "machine.xml", "core:8 pu:1")
    hosts = site.hosts(1, node_settings=f'topology = "{machine}"')
    hosts.restart(CONTROLLER, "[limits.each_user]\ncores = 2\n[limits.user.alice]\ncores = 6\n"
                              "[limits.group.team]\ncores = 3")
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    assert "3 cores for group team" in alice.run("rankrun", "-n", 4, "true").expect(125).stderr
    assert "2 cores for user bob" in bob.run("rankrun", "-n", 3, "true").expect(125).stderr
    first = alice.start("rankrun", "-n", 2, gate)
    gate.wait_for(2)
    second = alice.start("rankrun", "-n", 2, "true")
    second.wait_for_stderr("3 cores for group team")
    bob.run("rankrun", "-n", 2, "true").expect()
    # The user database says who is in the group, whatever groups a session has.
    hosts.run("-n", 2, "true", prefix=["setpriv", "--groups", "team"]).expect()
    member = hosts.spawn(programs / "rankrun", "-n", 2, "true",
                         prefix=["setpriv", "--reuid=alice", "--regid=alice", "--clear-groups"])
    member.wait_for_stderr("3 cores for group team")
    gate.open()
    for job in first, second, member:
        job.finish().expect()
    hosts.configure(CONTROLLER, "[limits.group.nosuch]\ncores = 1")
    check = hosts.spawn("rankctld", "--check-config", "--config", hosts.file(CONTROLLER, "toml"))
    assert 'limits.group: there is no group "nosuch"' in check.finish().expect(78).stderr


def test_gpus(site: Site, gate: Gate) -> None:
    hosts = site.hosts(1)
    imitate_gpus(hosts, "n1")
    hosts.restart("n1")
    hosts.restart(CONTROLLER, f"[limits.user.{os.geteuid()}]\ngpus = 3")
    assert "needs 4 GPUs" in hosts.run("-n", 1, "--gpus-per-rank", 4, "true").expect(125).stderr
    first = hosts.start("-n", 1, "--gpus-per-rank", 2, gate)
    gate.wait_for(1)
    second = hosts.start("-n", 1, "--gpus-per-rank", 2, "true")
    second.wait_for_stderr("the limit of 3 GPUs")
    gate.open()
    first.finish().expect()
    second.finish().expect()
    assert json.loads(hosts.ctl("usage", "--json").out)["usage"][0]["gpu_seconds"] > 1


def test_with_allocations_only_nobody_bypasses_the_manager(cluster: PersonalCluster) -> None:
    cluster.restart(CONTROLLER, allocations_only=True)
    api = Api(cluster)
    for options in "", "--detach", "--dry-run", "--array 1-2", "--if-busy share":
        refused = cluster.run("-n", 1, *options.split(), "true").expect(125)
        assert "only in allocations" in refused.stderr
    assert refusal(api.submit, spec("true")).startswith("PERMISSION_DENIED")
    own = api.allocate({"name": "n2", "cpus": "2-3"})
    where = ["sh", "-c", "echo $RANKD_HOST $RANKD_CPUS"]
    assert cluster.run("--allocation", own, *where).expect().lines == ["n2 2", "n2 3"]
    inside = {"RANKD_ALLOCATION": str(own)}
    assert set(cluster.run("--array", "1-4", *where, env=inside).expect().lines) == {"n2 2", "n2 3"}
    assert "n2" in cluster.run("--dry-run", "true", env=inside).expect().stdout
    nested = cluster.run("--allocation", own, "-n", 1, "rankrun", "-n", 1, *where).expect()
    assert nested.lines == ["n2 2"]
    other = api.allocate({"name": "n1", "cpus": "1"})
    moved = cluster.run("-n", 1, "rankrun", "--allocation", other, *where, env=inside).expect()
    assert moved.lines == ["n1 1"]
    job = cluster.detach("true", env=inside)
    wait_until(lambda: cluster.jobs("--allocation", str(own))[-1]["job"] == job, "its listing")
    assert "no allocation 9" in cluster.run("--allocation", 9, "true", env=inside).stderr
    assert "RANKD_ALLOCATION" in cluster.run("true", env={"RANKD_ALLOCATION": "x"}).stderr
    cluster.run("--standalone", "-n", 1, "true", env=inside).expect()
    assert "needs a cluster" in cluster.run("--standalone", "--allocation", own, "true").stderr


def test_a_sweep_of_quick_tasks_keeps_within_the_limit_on_waiting(cluster: PersonalCluster) -> None:
    limit(cluster, running_jobs=1, waiting_jobs=1)
    job = cluster.run("--array", "1-100", "echo", "%{item}").expect()
    assert sorted(map(int, job.lines)) == list(range(1, 101))
    assert {task["attempts"] for task in job.report["tasks"]} == {1}
