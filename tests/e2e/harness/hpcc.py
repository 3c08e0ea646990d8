"""The files of HPC Challenge, a real MPI application, in the working directory."""

import re
from pathlib import Path

# After its two lines of title, HPL reads the first words of each line: one small problem, on a grid
# of 1 by 2. HPC Challenge skips a line, and then reads that PTRANS has no sizes of its own.
INPUT = "\n".join([
    "-", "-", "HPL.out", "8", "1", "120", "1", "16", "0", "1", "1", "2", "16.0", "1", "2", "1", "4",
    "1", "2", "1", "1", "1", "1", "1", "1", "2", "64", "0", "0", "1", "8", "-", "0", "0", "0", "0",
    ""])


def prepare() -> None:
    Path("hpccinf.txt").write_text(INPUT)
    Path("hpccoutf.txt").unlink(missing_ok=True)


def results() -> dict[str, str]:
    """Those that do not depend on speed."""
    return dict(re.findall(r"^(Success|CommWorldProcs|HPL_[ABRX]norm.|PTRANS_residual|"
                           r"MPIFFT_maxErr|MPIRandomAccess_Errors)=(.*)$",
                           Path("hpccoutf.txt").read_text(), re.MULTILINE))
