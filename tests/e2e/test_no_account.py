"""A uid with no passwd entry and no HOME, as in many containers, can run jobs."""

import pwd
import shutil
from pathlib import Path

import pytest

from harness import MPICH, OPEN_MPI, Finished, Launcher, mpi_program, need_root, product
from harness.launcher import Word

UID = 61003
WORLD = ("init", "world", "finalize")


@pytest.fixture(autouse=True)
def programs(folder: Path) -> None:
    """Puts them where that user can run them."""
    need_root("to act as another user")
    with pytest.raises(KeyError):
        pwd.getpwuid(UID)
    for path in (product("rankrun"), product("rankd-shepherd"), mpi_program("steps", MPICH),
                 mpi_program("steps", OPEN_MPI)):
        shutil.copy(path, folder)


def rankrun(shell: Launcher, *args: Word) -> Finished:
    return shell.spawn("env", "-u", "HOME", "setpriv", "--reuid", UID, "--regid", UID,
                       "--clear-groups", "./rankrun", *args).finish()


def test_a_job_runs_and_its_ranks_get_no_home(standalone: Launcher) -> None:
    job = rankrun(standalone, "-n", 1, "sh", "-c", "id -u; echo ${HOME-unset}").expect()
    assert (job.lines, job.stderr) == ([str(UID), "unset"], "")


# Some libraries of the ranks need a HOME themselves: Open MPI, and hwloc's plug-in for Level Zero.
@pytest.mark.parametrize("program", [["-x", "HWLOC_COMPONENTS=-levelzero", "./steps.mpich"],
                                     ["-x", "HOME=/", "./steps.openmpi"]])
def test_mpi_programs_form_a_world(standalone: Launcher, program: list[str]) -> None:
    job = rankrun(standalone, "-n", 2, *program, *WORLD).expect()
    assert job.lines == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]
