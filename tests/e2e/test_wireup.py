"""Unmodified MPI programs form one world."""

import re
from pathlib import Path

from harness import Cluster, Gate, Launcher, Site, mpi_program

WORLD = ("init", "world", "finalize")
DIRECT_MODEX = ("--mca", "pmix_base_async_modex", "1", "--mca", "pmix_base_collect_data", "0")


def world_of(size: int, shared: int) -> list[str]:
    return sorted(f"rank={rank} size={size} sum={sum(range(size))} shared={shared} app=0"
                  for rank in range(size))


def four_nodes(site: Site) -> Cluster:
    return site.shared_cluster(4, topology="core:2 pu:1")


def test_eight_ranks_on_four_nodes(site: Site, steps: Path) -> None:
    job = four_nodes(site).run("-n", 8, steps, *WORLD).expect()
    assert job.lines == world_of(8, shared=2)
    assert job.column("host") == ["n1", "n1", "n2", "n2", "n3", "n3", "n4", "n4"]


def test_finalizing_leaves_the_shared_memory_folder(standalone: Launcher, steps: Path) -> None:
    mark = "$OMPI_MCA_btl_vader_backing_directory/mark"
    job = standalone.run("-n", 2, steps, f"run=touch {mark}", "init", "finalize",
                         f"run=test -e {mark} && echo kept").expect()
    assert job.lines == ["kept", "kept"]


def test_eight_ranks_standalone(standalone: Launcher, steps: Path) -> None:
    assert standalone.run("-n", 8, steps, *WORLD).expect().lines == world_of(8, shared=8)


def test_direct_modex(site: Site) -> None:
    job = four_nodes(site).run("-n", 8, *DIRECT_MODEX, mpi_program(), *WORLD).expect()
    assert job.lines == world_of(8, shared=2)


# Over TCP, MPICH 4.0 often hangs in MPI_Finalize, under its own launcher too.
def test_eight_ranks_on_four_hosts(site: Site) -> None:
    hosts = site.hosts(4)
    for options in (), DIRECT_MODEX:
        job = hosts.run("-ppn", 2, "--oversubscribe", *options, mpi_program(), "run=hostname",
                        *WORLD).expect()
        assert job.lines == sorted(2 * hosts.node_names) + world_of(8, shared=2)


def test_ranks_dealt_round_the_nodes(cluster: Cluster, steps: Path) -> None:
    job = cluster.run("-n", 5, "--map-by", "node", steps, *WORLD).expect()
    assert job.lines == [f"rank={rank} size=5 sum=10 shared={2 if rank % 2 else 3} app=0"
                         for rank in range(5)]


def test_programs_share_a_world_and_know_their_number(cluster: Cluster, steps: Path) -> None:
    job = cluster.run("-n", 1, "--host", "n2", steps, *WORLD, ":",
                      "-n", 2, "--host", "n1:2", steps, *WORLD).expect()
    assert job.lines == ["rank=0 size=3 sum=3 shared=1 app=0", "rank=1 size=3 sum=3 shared=2 app=1",
                         "rank=2 size=3 sum=3 shared=2 app=1"]


def test_two_jobs_at_once_keep_their_worlds_apart(cluster: Cluster, steps: Path,
                                                  gate: Gate) -> None:
    jobs = [cluster.start("-ppn", ranks, steps, "init", f"run={gate}", "world", "finalize")
            for ranks in (1, 2)]
    gate.wait_for(6)
    gate.open()
    assert [job.finish().expect().lines for job in jobs] == [world_of(2, 1), world_of(4, 2)]


def test_open_mpi_with_its_own_defaults(launcher: Launcher) -> None:
    job = launcher.run("-n", 2, mpi_program(), *WORLD,
                       prefix=["env", "-u", "OMPI_MCA_pml", "-u", "OMPI_MCA_btl"]).expect()
    assert job.lines == world_of(2, shared=2)


def test_mpi4py(cluster: Cluster) -> None:
    script = ("from mpi4py import MPI; world = MPI.COMM_WORLD; "
              "print(world.size, world.allgather(world.rank))")
    job = cluster.run("-ppn", 2, "/usr/bin/python3", "-c", script).expect()
    assert job.lines == 4 * ["4 [0, 1, 2, 3]"]


def test_hpcc_passes_its_own_checks(cluster: Cluster) -> None:
    # Without an input file it chooses a problem from the memory per rank, in MiB, in this file.
    Path("hpccmemf.txt").write_text("Process=2\n")
    cluster.run("-ppn", 1, "hpcc", env={"OPENBLAS_NUM_THREADS": "1"}, limit=240).expect()
    results = Path("hpccoutf.txt").read_text()
    assert "CommWorldProcs=2\n" in results and "Success=1\n" in results
    assert "PASSED" in results and not re.search(r"FAILED|_Errors=[1-9]", results)
