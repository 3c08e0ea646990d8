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


def on_path(launcher: Launcher, profile: str) -> dict[str, str]:
    return {"PATH": f"{BUILD / 'drop-in' / profile}:{launcher.env['PATH']}"}


def test_every_link_is_in_a_profiles_folder_and_leads_to_rankrun() -> None:
    links = [path for path in (BUILD / "drop-in").rglob("*") if path.is_symlink()]
    assert {path.parent.name for path in links} == {"openmpi", "mpich", "intel", "pals"}
    assert {path.resolve() for path in links} == {product("rankrun").resolve()}


@pytest.mark.parametrize(("profile", "hosts"), [("openmpi", "n1 n1 n1 n1"),
                                                ("intel", "n1 n2 n1 n2")])
def test_a_links_folder_chooses_the_dialect(cluster: Launcher, profile: str, hosts: str) -> None:
    Path("hosts").write_text("n1\nn2\n")
    job = cluster.spawn("mpirun", "-np", 4, "-machinefile", "hosts", "sh", "-c",
                        "echo $RANKD_RANK $RANKD_HOST", env=on_path(cluster, profile)).finish()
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
        "init world finalize",
        env=on_path(cluster, "openmpi") | {"HOROVOD_FUSION_THRESHOLD": "64"})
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

    ours = results(standalone, "rankrun")
    assert (ours["Success"], ours["CommWorldProcs"]) == ("1", "2")
    assert float(ours["HPL_RnormI"]) > 0
    assert results(cluster, "rankrun -ppn 1") == ours
    hpcc.prepare()
    peer = standalone.shell("timeout --kill-after 3 170 mpirun.openmpi --allow-run-as-root "
                            "--oversubscribe -np 2 hpcc", limit=180)
    if peer.code != 0:
        pytest.skip(f"Open MPI's own launcher has failed: {peer!r}")
    assert hpcc.results() == ours
