"""A variable that names a rank is right or absent."""

import os
from pathlib import Path

import pytest

from harness import BUILD, MPICH, Launcher, Site, mpi_program, script
from harness.bare_hosts import RIGS, BareHosts

SRUNS = ("PROCID", "LOCALID", "NODEID", "GTIDS", "NTASKS", "NPROCS", "STEP_NUM_TASKS",
         "STEP_NUM_NODES", "STEP_NODELIST", "STEP_TASKS_PER_NODE")


def show(*names: str) -> tuple[str, ...]:
    return "sh", "-c", " ".join(["echo", *(f"${{{name}-absent}}" for name in names)])


def test_ranks_in_a_batch_job_have_what_srun_gives_its_tasks(site: Site) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    script(Path("show"), show(*(f"SLURM_{name}" for name in SRUNS))[2])
    script(Path("job"), f"""set -e
        srun -n 3 ./show >srun
        rankrun -n 3 ./show >rankrun
        {BUILD}/drop-in/openmpi/mpirun ./show >mpirun
        rankrun {mpi_program()} init world finalize >world
        rankrun -n 2 {mpi_program("steps", MPICH)} init world finalize >mpich""")
    with BareHosts(site.folder(), 2) as hosts:
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 2)
        done = hosts.shell("sbatch --wait --output out -N 2 -n 4 job", limit=180)
        assert done.code == 0, Path("out").read_text()
    seen = {name: sorted(Path(name).read_text().splitlines())
            for name in ("srun", "rankrun", "mpirun", "world", "mpich")}
    assert seen["rankrun"] == seen["srun"] and len(seen["srun"]) == 3
    assert [line.split()[:4] for line in seen["mpirun"]] == [
        ["absent", "absent", node, "absent"] for node in "0011"]
    assert seen["world"] == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]
    # Across hosts its MPI_Finalize often hangs, under any launcher.
    assert seen["mpich"] == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_another_launchers_rank_is_not_inherited(launcher: Launcher) -> None:
    names = ("SLURM_PROCID", "PBS_VNODENUM", "FLUX_TASK_RANK", "PALS_RANKID", "JSM_NAMESPACE_RANK")
    inherited = dict.fromkeys(names, "7")
    assert launcher.run("-n", 1, *show(*names), env=inherited).stdout.split() == 5 * ["absent"]
    chosen = launcher.run("-n", 1, "-genv", names[0], 3, "-x", names[1], *show(*names[:2]),
                          env=inherited)
    assert chosen.lines == ["3 7"]


def test_rank_is_a_users_own_variable_unless_torchrun_set_it(launcher: Launcher) -> None:
    assert launcher.run("-n", 1, *show("RANK"), env={"RANK": "mine"}).lines == ["mine"]
    inner = show("RANK", "LOCAL_RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID")
    job = launcher.run("-n", 1, "--env-preset", "torch", "rankrun", "-n", 1, *inner).expect()
    assert job.stdout.split() == 4 * ["absent"]


def test_the_torch_run_id_is_one_for_all_ranks_and_attempts(launcher: Launcher) -> None:
    def run_ids(*options: str | int) -> list[str]:
        return launcher.run("--env-preset", "torch", *options, "sh", "-c",
                            "echo $TORCHELASTIC_RUN_ID; [ ${RANKD_ATTEMPT-1}$RANK != 00 ]",
                            env={"TORCHELASTIC_RUN_ID": "outer"}).stdout.split()

    retried = run_ids("-n", 2, "--retries", 1)
    assert len(retried) >= 3 and len(set(retried)) == 1
    assert len({"outer", *retried, *run_ids("-n", 1), *run_ids("--array", "1-2")}) == 5
