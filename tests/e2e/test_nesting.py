"""A launcher inside a rank or a task has that rank's host, cores and GPUs, in every mode."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import (BUILD, MPICH, OPEN_MPI, Cluster, Gate, Launcher, Site, ids, mpi_program,
                     need_root, script)
from harness.bare_hosts import RIGS, BareHosts
from harness.gpus import seeing_gpus
from harness.peers import HYDRA, OPEN_MPIS_LAUNCHER, steady

WORLD = "init world finalize"
WORLD_OF_ONE = "rank=0 size=1 sum=0 shared=1 app=0"
WORLD_OF_TWO = [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]
MASK = "$(grep Cpus_allowed_list /proc/self/status | cut -f2)"
MPIRUN = BUILD / "drop-in/openmpi/mpirun"
# Fails if another task has the same CPUs at the time.
ALONE_ON_ITS_CPUS = 'mkdir "on-$RANKD_CPUS" && sleep 0.05 && rmdir "on-$RANKD_CPUS"'


@pytest.fixture(autouse=True)
def two_cores(standalone: Launcher) -> None:
    if standalone.run("--dry-run", "-n", 2, "true").expect().column("bound") != [True, True]:
        pytest.skip("needs two cores")


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        yield hosts


def test_each_ranks_launch_stays_on_that_ranks_cpus(launcher: Launcher) -> None:
    inner = script(Path("inner"), "echo $1 $RANKD_HOST:$RANKD_CPUS $RANKD_RANK")
    job = launcher.run("-n", 2, "--map-by", "node", "sh", "-c",
                       f"rankrun ./{inner} $RANKD_HOST:$RANKD_CPUS").expect()
    rows = [line.split() for line in job.lines]
    assert len(rows) == 2 and all(row == [row[0], row[0], "0"] for row in rows)
    assert job.stderr == ""


def test_an_inner_sweep_is_rationed_on_its_parents_cores(launcher: Launcher) -> None:
    task = script(Path("task"), f"{ALONE_ON_ITS_CPUS} && echo $RANKD_CPUS ${{OMP_NUM_THREADS-1}}")
    job = launcher.run("-n", 1, "--cpus-per-rank", 2, "rankrun", "--array", "1-6", f"./{task}")
    rows = [line.split() for line in job.expect().lines]
    assert len(rows) == 6 and len({cpus for cpus, _ in rows}) == 2
    assert {cpu for cpus, _ in rows for cpu in ids(cpus)} == ids(job.column("cpus")[0])
    assert {threads for _, threads in rows} == {"1"}


def test_a_sweep_waits_for_no_job_around_it(launcher: Launcher) -> None:
    sweep = ("rankrun", "--array", "1-2")
    job = launcher.run("-n", 1, *sweep, *sweep, "printenv", "RANKD_CPUS").expect()
    assert job.lines == 4 * job.column("cpus")


def test_more_ranks_than_the_parent_has_cores_share_them(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, MPIRUN, "-v", "-n", 2, mpi_program(), *WORLD.split()).expect()
    assert job.lines == WORLD_OF_TWO and "2 ranks are more than the 1 slot" in job.stderr


def test_inner_ranks_divide_their_parents_threads(launcher: Launcher) -> None:
    show = script(Path("show"), "echo $RANKD_SIZE ${OMP_NUM_THREADS-unset}")
    job = launcher.run("-n", 1, "--cpus-per-rank", 2, "sh", "-ec",
                       f"rankrun -n 1 ./{show}; rankrun -n 2 ./{show}").expect()
    assert (job.lines, job.stderr) == (["1 2", "2 unset", "2 unset"], "")


def test_another_host_is_refused_unless_the_rank_is_left(cluster: Cluster) -> None:
    inner = ("rankrun", "--host", "n2", "printenv", "RANKD_HOST")
    refused = cluster.run("--host", "n1", *inner).expect(125)
    assert "host n2 is not in the allocation of the rank" in refused.stderr
    assert cluster.run("--host", "n1", "env", "-u", "RANKD_PARENT", *inner).expect().lines == ["n2"]


def test_an_inner_job_passes_those_that_wait_for_its_parent(cluster: Cluster, gate: Gate) -> None:
    outer = cluster.start("--host", "n1", gate, "rankrun", "--array", "1-2", "echo", "ran")
    gate.wait_for(1)
    waiter = cluster.start("--host", "n1:8", "true")
    waiter.wait_for_stderr("waiting")
    gate.open()
    assert outer.finish().expect().lines == ["ran", "ran"]
    waiter.finish().expect()


def test_a_standalone_jobs_launch_passes_over_the_cluster(cluster: Cluster) -> None:
    before = cluster.run("-n", 1, "true").expect().report["job"]
    job = cluster.run("--standalone", "-n", 1, "rankrun", "sh", "-c", f"echo {MASK}").expect()
    assert job.lines == job.column("cpus") and cluster.last_job() == before


def test_a_rank_gives_out_its_own_gpus(standalone: Launcher) -> None:
    need_root("to imitate GPUs")
    inner = "rankrun --gpus-per-rank 1 --array 1-2 printenv CUDA_VISIBLE_DEVICES | sort -u"
    job = standalone.run("-n", 2, "--gpus-per-rank", 1, "sh", "-c",
                         f"echo $CUDA_VISIBLE_DEVICES $({inner})", prefix=seeing_gpus()).expect()
    assert job.lines == ["0 0", "1 1"]


@pytest.mark.parametrize("mode", ["own daemons", "kept daemons", "slurm"])
def test_a_tasks_mpirun_stays_on_the_tasks_host(hosts: BareHosts, gate: Gate, mode: str) -> None:
    where = script(Path("where"), f"echo $1 $(hostname):{MASK}")
    task = script(Path("task"), f'{gate} {MPIRUN} -np 1 ./{where} "$(hostname):{MASK}"')
    sweep = f"--array 1-4 ./{task}"
    if mode == "slurm":
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 2)
    job = hosts.spawn("bash", "-ec", {
        "own daemons": f"rankrun --rsh rsh --host n1:2,n2:2 {sweep}",
        "kept daemons": f"""eval "$(rankctl up --dir kept --rsh rsh --host n1,n2)"
                            trap 'rankctl down --dir kept >&2' EXIT
                            rankrun {sweep}""",
        "slurm": f"salloc -Q -N 2 --ntasks-per-node 2 rankrun {sweep}"}[mode])
    gate.wait_for(4)
    gate.open()
    rows = [line.split() for line in job.finish().expect().lines]
    assert len({outer for outer, _ in rows}) == 4 and all(outer == inner for outer, inner in rows)


def test_a_new_allocation_inside_a_rank_is_obeyed(standalone: Launcher) -> None:
    job = standalone.run("-n", 1, "env", "SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=localhost",
                         "SLURM_TASKS_PER_NODE=3", "rankrun", "--dry-run", "true").expect()
    assert "3 ranks" in job.stdout


@pytest.mark.parametrize("library, mpirun", [(OPEN_MPI, OPEN_MPIS_LAUNCHER), (MPICH, HYDRA)])
def test_a_task_may_run_mpi_programs_and_their_own_launcher(launcher: Launcher, library: str,
                                                            mpirun: str) -> None:
    program = f"{mpi_program('steps', library)} {WORLD}"
    job = launcher.run("--array", 1, "sh", "-ec",
                       f"{program}; {steady(mpirun)} -n 2 {program}; "
                       f"{program} & {program}; wait $!",
                       env={"TMPDIR": os.getcwd()})
    assert job.expect().lines == sorted(3 * [WORLD_OF_ONE] + WORLD_OF_TWO)


def test_a_task_may_run_an_mpi_program_after_one_that_has_failed(launcher: Launcher,
                                                                 steps: Path) -> None:
    job = launcher.run("--array", 1, "sh", "-c",
                       f"{steps} init exit=3 || {steps} {WORLD}; {steps} {WORLD}")
    assert job.expect().lines == 2 * [WORLD_OF_ONE]


def test_a_one_rank_task_still_has_to_finalize(launcher: Launcher, steps: Path) -> None:
    assert launcher.run("--array", 1, steps, "init", "exit=0").code != 0
