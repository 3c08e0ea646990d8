"""The MPI libraries whose programs are timed."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Library:
    name: str
    launcher: str
    # The drop-in folder that stands in for that launcher.
    folder: str
    # The program, and the options that follow the source.
    compiler: list[str]
    environment: dict[str, str] = field(default_factory=dict)

    def compile(self, source: Path, program: Path) -> None:
        compiler, *options = self.compiler
        subprocess.run([compiler, "-O2", "-o", program, source, *options], check=True)


def libraries(mpis: Path | None) -> list[Library]:
    """Debian's, and those that scripts/test-mpis has installed in `mpis`."""
    found = [Library("Open MPI 4.1", "mpirun.openmpi", "openmpi", ["mpicc.openmpi"]),
             Library("MPICH 4", "mpiexec.mpich", "mpich", ["mpicc.mpich"])]
    if not mpis:
        return found
    # Intel's runtime comes with no header. It has the ABI of Debian's MPICH.
    mpich_headers = subprocess.check_output(["pkg-config", "--cflags-only-I", "mpich"], text=True)
    for name, prefix, folder in (("Open MPI 5", mpis / "ompi5", "openmpi"),
                                 ("MPICH 5", mpis / "mpich5", "mpich"),
                                 ("Intel MPI", mpis / "impi", "intel")):
        headers = mpich_headers.split() if folder == "intel" else [f"-I{prefix}/include"]
        found.append(Library(name, f"{prefix}/bin/mpiexec", folder,
                             ["cc", *headers, f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib",
                              "-lmpi"]))
    found[-1].environment = {"I_MPI_ROOT": f"{mpis}/impi", "FI_PROVIDER": "tcp",
                             "FI_PROVIDER_PATH": f"{mpis}/impi/lib"}
    return found
