"""Ranks on this machine's real cores: the kernel's masks are what the reports say."""

import os
import re
import shutil
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import Cluster, Finished, Gate, Launcher, Site, ids, mpi_program, need_root, product

SHOW_MASK = "echo $RANKD_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2) $RANKD_CPUS"


@pytest.fixture(autouse=True)
def cpus() -> Iterator[list[int]]:
    """Makes any machine one of two cores, with one thread each."""
    allowed = os.sched_getaffinity(0)
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    two = sorted({min(ids(Path(siblings.format(cpu)).read_text().strip()) & allowed)
                  for cpu in allowed})[:2]
    if len(two) < 2:
        pytest.skip("needs two cores")
    os.sched_setaffinity(0, two)
    yield two
    os.sched_setaffinity(0, allowed)


@pytest.fixture
def cluster(site: Site) -> Cluster:
    return site.shared_cluster(1)


def claiming_cluster(site: Site) -> Cluster:
    """The nodes of `rankctl up --local` each offer the whole machine. This one, like
    any other rankd, shares it."""
    cluster = site.cluster(1)
    cluster.kill("n1", number=signal.SIGTERM)
    config = cluster.file("n1", "toml")
    config.write_text(config.read_text().replace("simulated = true", "simulated = false"))
    cluster.up()
    return cluster


def masks(job: Finished) -> list[set[int]]:
    """What the ranks saw, after checking it against what they were told and what was reported."""
    seen = [ids(line.split()[1]) for line in job.expect().lines]
    assert seen == [ids(line.split()[2]) for line in job.lines]
    assert seen == list(map(ids, job.column("cpus")))
    return seen


def run_and_look(launcher: Launcher, *options: str | int, **settings: Any) -> Finished:
    return launcher.run(*options, "sh", "-c", SHOW_MASK, **settings)


def test_masks_equal_the_report(launcher: Launcher, cpus: list[int]) -> None:
    first, second = cpus
    assert masks(run_and_look(launcher, "-n", 2)) == [{first}, {second}]
    assert masks(run_and_look(launcher, "-n", 1, "--cpus-per-rank", 2)) == [{first, second}]
    assert masks(run_and_look(launcher, "-n", 1, env={"OMP_NUM_THREADS": "2"})) == [{first, second}]
    unbound = run_and_look(launcher, "-n", 2, "--bind-to", "none")
    assert masks(unbound) == 2 * [{first, second}] and unbound.column("bound") == [False, False]


def test_mpi_init_keeps_the_binding(launcher: Launcher, steps: Path, cpus: list[int]) -> None:
    job = launcher.run("-n", 2, steps, "init", f"run={SHOW_MASK}", "finalize")
    assert masks(job) == [{cpu} for cpu in cpus]


def test_more_ranks_than_cores_run_unbound(standalone: Launcher, cpus: list[int]) -> None:
    job = run_and_look(standalone, "-n", 3)
    assert masks(job) == 3 * [set(cpus)]
    assert re.fullmatch("rankrun: .*unbound.*\n", job.stderr)


def test_taskset_is_obeyed(standalone: Launcher, cpus: list[int]) -> None:
    taskset = ["taskset", "-c", cpus[1]]
    for options in ["-n", "1"], ["-n", "1", "--bind-to", "none"], ["-n", "2"]:
        job = run_and_look(standalone, *options, prefix=taskset)
        assert masks(job) == int(options[1]) * [{cpus[1]}]
    standalone.run("-n", 1, "--bind-to", f"user:{cpus[0]}", "true", prefix=taskset).expect(125)


def test_lsf_jobs_keep_to_their_own_cores(standalone: Launcher, gate: Gate,
                                          cpus: list[int]) -> None:
    host = socket.gethostname()
    jobs = []
    for cpu in reversed(cpus):
        Path(f"affinity{cpu}").write_text(f"{host} {cpu}\n")
        jobs.append(standalone.start(gate, env={
            "LSB_JOBID": str(cpu + 1), "LSB_MCPU_HOSTS": f"{host} 1",
            "LSB_AFFINITY_HOSTFILE": f"affinity{cpu}"}))
        assert os.sched_getaffinity(gate.wait_for(len(jobs))[0]) == {cpu}
    gate.open()
    assert [int(job.finish().expect().column("cpus")[0]) for job in jobs] == cpus[::-1]


@pytest.mark.parametrize("where", ["standalone", "one cluster", "two clusters", "one of each"])
def test_two_jobs_get_different_cores(site: Site, gate: Gate, cpus: list[int], where: str) -> None:
    first = site.standalone if where in ("standalone", "one of each") else claiming_cluster(site)
    second = claiming_cluster(site) if where in ("two clusters", "one of each") else first
    jobs = [launcher.start("-n", 1, gate) for launcher in (first, second)]
    gate.wait_for(2)
    assert sorted(min(mask) for _, pid in gate.arrivals()
                  if len(mask := os.sched_getaffinity(pid)) == 1) == cpus
    gate.open()
    assert [job.finish().expect().stderr for job in jobs] == ["", ""]


def test_two_users_get_different_cores(standalone: Launcher, gate: Gate, folder: Path,
                                       cpus: list[int]) -> None:
    need_root("to be two users")
    for program in "rankrun", "rankd-shepherd":
        shutil.copy(product(program), folder)
    jobs = [standalone.spawn("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups",
                             folder / "rankrun", "-n", 1, gate) for user in (61001, 61002)]
    gate.wait_for(2)
    assert sorted(sorted(os.sched_getaffinity(pid)) for _, pid in gate.arrivals()) == [
        [cpu] for cpu in cpus]
    gate.open()
    assert [job.finish().expect().stderr for job in jobs] == ["", ""]


def test_standalone_on_a_busy_host(standalone: Launcher, gate: Gate, cpus: list[int]) -> None:
    holder = standalone.start("-n", 2, gate)
    gate.wait_for(2)
    unbound = run_and_look(standalone, "-n", 1)
    assert masks(unbound) == [set(cpus)] and re.fullmatch("rankrun: .*unbound.*\n", unbound.stderr)
    refused = standalone.run("-n", 1, "--if-busy", "fail", "true").expect(125)
    explicit = standalone.run("-n", 1, "--bind-to", f"user:{cpus[0]}", "true").expect()
    assert all(f"job {holder.pid}" in job.stderr for job in (unbound, refused, explicit))
    waiter = standalone.start("-n", 1, "--if-busy", "wait", "sh", "-c", SHOW_MASK)
    waiter.wait_for_stderr("is waiting")
    gate.open()
    holder.finish().expect()
    assert len(masks(waiter.finish())[0]) == 1


def test_cluster_waits_for_a_standalone_run(standalone: Launcher, site: Site, gate: Gate) -> None:
    cluster = claiming_cluster(site)
    holder = standalone.start("-n", 2, gate)
    gate.wait_for(2)
    waiter = cluster.start("-n", 1, "true")
    waiter.wait_for_stderr(f"job {holder.pid}")
    assert f"job {holder.pid}" in cluster.ctl("nodes").expect().stdout
    gate.open()
    holder.finish().expect()
    waiter.finish().expect()


def test_rankrun_called_by_a_rank(launcher: Launcher, cpus: list[int]) -> None:
    """The outer job holds every core, so to wait would be to wait for ever."""
    job = launcher.run("-n", 2, "rankrun", "-n", 1, "sh", "-c", SHOW_MASK).expect()
    assert len(job.lines) == 2 and all(ids(line.split()[1]) <= set(cpus) for line in job.lines)


@pytest.mark.parametrize("what, words", [("cpus", "to CPUs"), ("memory", "memory")])
def test_refused_binding_fails_the_launch(standalone: Launcher, what: str, words: str) -> None:
    job = standalone.run("-n", 1, "--mem-bind", "local", "touch", "ran",
                         prefix=[mpi_program("forbid"), what]).expect(126)
    assert re.search(f"the kernel refused to bind {words} .*: Operation not permitted", job.stderr)
    assert not Path("ran").exists()


def test_unbound_job_runs_where_binding_is_refused(standalone: Launcher, cpus: list[int]) -> None:
    job = run_and_look(standalone, "-n", 1, "--bind-to", "none",
                       prefix=[mpi_program("forbid"), "cpus"])
    assert masks(job) == [set(cpus)]


@pytest.mark.parametrize("word, reported, in_kernel", [
    ("local", "bind", "bind"), ("preferred", "preferred", "prefer"),
    ("interleave", "interleave", "interleave"), ("none", None, "default")])
def test_memory_policy_is_set_before_exec(launcher: Launcher, word: str, reported: str | None,
                                          in_kernel: str) -> None:
    job = launcher.run("-n", 1, "--mem-bind", word, "head", "-1", "/proc/self/numa_maps").expect()
    assert job.column("mem_policy") == [reported]
    assert job.stdout.split()[1] == in_kernel + (f":{job.column('mems')[0]}" if reported else "")


def test_report_bindings(launcher: Launcher, cpus: list[int]) -> None:
    for job in (run_and_look(launcher, "-n", 2, "--report-bindings"),
                run_and_look(launcher, "-n", 2, env={"I_MPI_DEBUG": "4"})):
        lines = job.expect().stderr.splitlines()
        assert [line.split(": ")[0] for line in lines] == [
            f"rank {rank['rank']} on {rank['host']} (pid {rank['pid']}) is bound to CPUs {cpu}"
            for rank, cpu in zip(job.report["ranks"], cpus)]
        assert all(re.fullmatch(r"[][./]*B[][./]*", line.split(": ")[1]) for line in lines)
