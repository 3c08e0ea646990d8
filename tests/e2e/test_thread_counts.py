"""What ranks are told of their threads, and the shares that give the threads cores."""

import json
from pathlib import Path

from harness import BUILD, Cluster, Launcher, ids, script, synthetic_topology

THREADS = ("sh", "-c", "echo ${OMP_NUM_THREADS-unset}")
OPEN_MPI_FOLDER = BUILD / "drop-in/openmpi/mpirun"


def test_omp_num_threads_matches_the_cores_unless_it_is_set(cluster: Cluster) -> None:
    def seen(*options: str | int, **variables: str) -> list[str]:
        return cluster.run("--host", "n1:8", "-n", 2, *options, *THREADS, env=variables).lines

    assert seen() == seen("--bind-to", "none") == ["unset", "unset"]
    assert seen("--cpus-per-rank", 3) == seen(MKL_NUM_THREADS="3") == ["3", "3"]
    assert seen("--env-preset", "torch") == ["4", "4"]
    assert seen("--cpus-per-rank", 3, OMP_NUM_THREADS="2") == ["2", "2"]
    assert seen("--cpus-per-rank", 3, "-x", "OMP_NUM_THREADS=1") == ["1", "1"]
    assert seen("--cpus-per-rank", 3, "--rank-env", "1:OMP_NUM_THREADS=1") == ["1", "3"]
    in_folder = cluster.spawn(OPEN_MPI_FOLDER, "-n", 1, "--map-by", "slot:PE=3", *THREADS)
    assert in_folder.finish().lines == ["unset"]


def test_pbs_counts_threads_for_a_whole_chunk(cluster: Cluster) -> None:
    Path("nodes").write_text(4 * "n1\n")
    pbs = {"PBS_NODEFILE": "nodes", "NCPUS": "8", "OMP_NUM_THREADS": "8"}
    job = cluster.run(*THREADS, env=pbs).expect()
    assert (job.lines, job.column("cpus")) == (4 * ["2"], ["0-1", "2-3", "4-5", "6-7"])
    assert cluster.run("--bind-to", "none", *THREADS, env=pbs).lines == 4 * ["2"]
    assert cluster.run("--cpus-per-rank", 1, *THREADS, env=pbs).lines == 4 * ["1"]
    assert cluster.run("-n", 1, "-x", "OMP_NUM_THREADS", *THREADS, env=pbs).lines == ["8"]


def test_open_mpis_folder_shares_a_host_as_long_as_release_4_would(standalone: Launcher,
                                                                   folder: Path) -> None:
    machine = synthetic_topology(folder / "machine.xml", "package:2 core:8 pu:1")

    def widths(size: int, release: str) -> list[int]:
        script(folder / "ompi_info", f"echo Open MPI v{release}")
        job = standalone.spawn(OPEN_MPI_FOLDER, "--dry-run", "--report", "plan.json", "--topology",
                               machine, "-n", size, "app", env={"PATH": str(folder)})
        job.finish().expect()
        plan = json.loads(Path("plan.json").read_text())
        return [len(ids(rank["cpus"])) for rank in plan["ranks"]]

    assert widths(4, "4.1.4") == 4 * [4]
    assert widths(2, "4.1.4") == 2 * [1]
    assert widths(4, "5.0.8") == 4 * [1]
