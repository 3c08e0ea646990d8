"""Compares what a rank finds under a library's own launcher and under its drop-in folder."""

import re
from pathlib import Path

from .build import BUILD
from .launcher import Launcher, Word

# docs/reference/compatibility.md gives the reason for each of these differences.
EXPECTED = re.compile("|".join([
    # How the rank finds its launcher.
    r"cvar (ess|ess_base_\w+|pmix|schizo\w*|orte_(ess_\w+|\w+_uri|\w+_dir|tmpdir_base))",
    r"cvar mca(_base)?_(param_files|component_path)",
    # Where its files are.
    r"cvar \w+_backing_directory", r"info ompi_positioned_file_dir",
    # A machine that has only loopback.
    r"cvar btl_tcp_(if_(in|ex)clude|\w+_lo(:0)?)",
    # Hydra leaves SIGTTIN ignored, and gives no universe size.
    r"signal 21", r"world universe",
    # Open MPI 5 reads these from memory that it has not set.
    r"cvar (mpi_ft_verbose|coll_ftagree_agreement)"]))
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def compare(shell: Launcher, own: Word, folder: str, program: Path,
            settings: dict[str, str]) -> dict[str, str]:
    """Fails on any other difference, and gives what programs/surroundings.c found through ours."""
    def under(launcher: Word) -> dict[str, str]:
        def lines(*command: Word) -> list[str]:
            job = shell.spawn(launcher, "-n", 2, *command, env=settings | AS_ROOT,
                              prefix=["env", "-u", "OMPI_MCA_mpi_yield_when_idle"])
            return job.finish().expect().lines

        found = dict(line.split("=", 1) for line in lines(program, "a", "b") if "=" in line)
        return found | {"masks": str(lines("grep", "Cpus_allowed_list", "/proc/self/status"))}

    theirs, ours = under(own), under(BUILD / "drop-in" / folder / "mpiexec")
    assert ours["world size"] == "2"
    assert sum(name.startswith("cvar ") for name in ours) > 100
    assert {name: (theirs.get(name), ours.get(name)) for name in theirs | ours
            if theirs.get(name) != ours.get(name) and not EXPECTED.fullmatch(name)} == {}
    return ours
