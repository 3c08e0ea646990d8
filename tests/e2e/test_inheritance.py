"""Settings that a launch inherits from its surroundings, and that were not meant for it."""

import os
from pathlib import Path

import pytest

from harness import Launcher, mpi_program, need_root
from harness.peers import HYDRA, OPEN_MPIS_LAUNCHER, steady

WORLD = ("init", "world", "finalize")
WORLD_OF_TWO = [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def files_here() -> dict[str, str]:
    """With no launcher to remove them, Open MPI 5 leaves its own files behind."""
    return {"TMPDIR": os.getcwd(), "OMPI_MCA_btl_sm_backing_directory": os.getcwd()}


@pytest.mark.parametrize("outer", ["", "rankrun", OPEN_MPIS_LAUNCHER, HYDRA])
def test_a_process_that_has_called_mpi_init_can_launch(standalone: Launcher, outer: str) -> None:
    if outer:
        outer = f"{outer if outer == 'rankrun' else steady(outer)} -n 1"
    inner = f"rankrun -n 2 {mpi_program()} {' '.join(WORLD)}"
    job = standalone.shell(f"{outer} {mpi_program()} init 'run={inner}' finalize",
                           env=files_here())
    assert job.expect().lines == WORLD_OF_TWO


def test_a_script_that_imported_mpi4py_can_launch(standalone: Launcher) -> None:
    code = "import subprocess, sys; from mpi4py import MPI; sys.exit(subprocess.call(sys.argv[1:]))"
    job = standalone.spawn("/usr/bin/python3", "-c", code, "rankrun", "-n", 2, mpi_program(),
                           *WORLD, env=files_here())
    assert job.finish().expect().lines == WORLD_OF_TWO


def test_a_setting_for_srun_is_dropped_unless_it_is_asked_for(standalone: Launcher) -> None:
    def seen(library: str, *options: str) -> list[str]:
        return standalone.run("-n", 1, *options, "sh", "-c", "echo ${I_MPI_PMI_LIBRARY-none}",
                              env={"I_MPI_PMI_LIBRARY": library}).expect().lines

    assert seen("/lib/libpmi2.so") == ["none"]
    assert seen("/lib/libpmix.so.2") == ["/lib/libpmix.so.2"]
    assert seen("/lib/libpmi2.so", "-x", "I_MPI_PMI_LIBRARY") == ["/lib/libpmi2.so"]
    assert seen("", "-genv", "I_MPI_PMI_LIBRARY", "mine") == ["mine"]


@pytest.mark.parametrize("name", ["a" * 57, "b" * 63, "job-worker-0.job.default.svc"])
def test_a_host_may_have_a_long_name(standalone: Launcher, steps: Path, name: str) -> None:
    need_root("to name the host")
    named = ["unshare", "--uts", "sh", "-ec",
             'printf %s "$0" >/proc/sys/kernel/hostname; exec "$@"', name]
    assert standalone.run("-n", 2, steps, *WORLD, prefix=named).expect().lines == WORLD_OF_TWO


def test_a_parameter_file_may_exclude_interfaces(standalone: Launcher, folder: Path) -> None:
    need_root("to add an interface")
    os.mkdir(".openmpi")
    Path(".openmpi/mca-params.conf").write_text("btl_tcp_if_exclude = docker0,lo\n")
    networked = ["unshare", "--net", "sh", "-ec", """
        ip link add eth0 type veth
        ip addr add 10.77.0.1/24 dev eth0
        for link in lo eth0; do ip link set $link up; done
        exec "$@\"""", "sh"]
    job = standalone.run("-n", 2, "--bind-to", "none", mpi_program(), *WORLD, prefix=networked,
                         env={"HOME": str(folder)})
    assert (job.expect().lines, job.stderr) == (WORLD_OF_TWO, "")
