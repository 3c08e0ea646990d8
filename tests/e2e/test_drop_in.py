"""Scripts, tools and applications that were written for another launcher."""

import re
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Launcher, hpcc, mpi_program, product

WORLD = ("init", "world", "finalize")

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(users C)
find_package(MPI REQUIRED)
enable_testing()
add_executable(steps {source})
target_link_libraries(steps MPI::MPI_C)
foreach(size 1 2 3 4)
  add_test(NAME size${{size}} COMMAND ${{MPIEXEC_EXECUTABLE}} ${{MPIEXEC_NUMPROC_FLAG}} ${{size}}
           ${{MPIEXEC_PREFLAGS}} $<TARGET_FILE:steps> ${{MPIEXEC_POSTFLAGS}} init world finalize)
endforeach()
"""


def with_links(launcher: Launcher) -> dict[str, str]:
    return {"PATH": f"{BUILD / 'drop-in'}:{launcher.env['PATH']}"}


@pytest.mark.parametrize("name", ["mpirun", "mpiexec", "mpiexec.hydra"])
def test_the_links_are_rankrun(standalone: Launcher, steps: Path, name: str) -> None:
    job = standalone.spawn(name, "-np", 2, steps, "run=echo $RANKD_SIZE", *WORLD,
                           env=with_links(standalone)).finish()
    assert job.expect().lines == [
        "2", "2", "rank=0 size=2 sum=1 shared=2 app=0", "rank=1 size=2 sum=1 shared=2 app=0"]


@pytest.mark.parametrize(("name", "hosts"), [("mpirun", "n1 n1 n1 n1"),
                                             ("mpiexec.hydra", "n1 n2 n1 n2")])
def test_a_links_name_chooses_the_dialect(cluster: Launcher, name: str, hosts: str) -> None:
    Path("hosts").write_text("n1\nn2\n")
    job = cluster.spawn(name, "-np", 4, "-machinefile", "hosts", "sh", "-c",
                        "echo $RANKD_RANK $RANKD_HOST", env=with_links(cluster)).finish()
    assert [line.split()[1] for line in job.expect().lines] == hosts.split()


def test_mca_reaches_the_library(launcher: Launcher) -> None:
    job = launcher.run("-n", 2, "--mca", "pml", "imaginary", mpi_program(), *WORLD)
    assert job.code != 0
    assert re.search(r"Framework: +pml\s+Component: +imaginary", job.stderr), job


def test_another_launchers_tuning_is_accepted_and_a_slip_is_not(standalone: Launcher) -> None:
    standalone.run("--debug-daemons", "--leave-session-attached", "-n", 1, "true").expect()
    assert "--oversubscribe" in standalone.run("--oversubscibe", "true").expect(125).stderr


def test_horovods_command_line(cluster: Launcher) -> None:
    job = cluster.shell(
        "mpirun --allow-run-as-root --tag-output -np 4 -H n1:2,n2:2 -bind-to none -map-by slot "
        "-mca pml ob1 -mca btl ^openib -mca plm_rsh_args '-p 12345' -mca btl_tcp_if_include lo "
        "-x NCCL_SOCKET_IFNAME=lo -x PATH -x HOROVOD_FUSION_THRESHOLD "
        f"{mpi_program()} 'run=echo $NCCL_SOCKET_IFNAME $HOROVOD_FUSION_THRESHOLD' "
        "init world finalize", env=with_links(cluster) | {"HOROVOD_FUSION_THRESHOLD": "64"})
    assert job.expect().lines == [
        f"[1,{rank}]<stdout>:{text}"
        for rank in range(4) for text in ("lo 64", f"rank={rank} size=4 sum=6 shared=2 app=0")]


def test_a_cmake_project_passes_ctest_in_parallel(standalone: Launcher) -> None:
    Path("CMakeLists.txt").write_text(
        CMAKE_PROJECT.format(source=SOURCE / "tests/e2e/programs/steps.c"))
    standalone.shell(f"cmake -G Ninja -B build -DMPIEXEC_EXECUTABLE={product('rankrun')} "
                     "&& cmake --build build", limit=180).expect()
    tests = standalone.shell("ctest --test-dir build -j2 --verbose").expect()
    assert "100% tests passed, 0 tests failed out of 4" in tests.stdout
    assert sorted(re.findall(r"rank=(\d) size=(\d)", tests.stdout)) == sorted(
        (str(rank), str(size)) for size in range(1, 5) for rank in range(size))


def test_hpc_challenge_gives_the_same_results_as_under_mpirun(standalone: Launcher,
                                                              cluster: Launcher) -> None:
    def results(launcher: Launcher, command: str) -> dict[str, str]:
        hpcc.prepare()
        launcher.shell(f"{command} -np 2 hpcc", limit=180).expect()
        return hpcc.results()

    expected = results(standalone, "mpirun.openmpi --allow-run-as-root --oversubscribe")
    assert (expected["Success"], expected["CommWorldProcs"]) == ("1", "2")
    assert float(expected["HPL_RnormI"]) > 0
    assert results(standalone, "rankrun") == expected
    assert results(cluster, "rankrun -ppn 1") == expected
