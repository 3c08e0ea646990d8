"""Where the programs under test are. CTest names the build folder in $RANKD_BUILD."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("RANKD_BUILD", SOURCE / "build")).resolve()

OPEN_MPI = "openmpi"
MPICH = "mpich"


def product(name: str) -> Path:
    return BUILD / "bin" / name


def mpi_program(name: str = "steps", library: str = OPEN_MPI) -> Path:
    """programs/NAME.c, as that library's compiler built it."""
    return BUILD / "tests" / "e2e" / f"{name}.{library}"
