"""What is timed."""

import sys
from dataclasses import dataclass

LINE_BYTES = 80
DEBIAN_OPEN_MPI = "Open MPI 4.1"


@dataclass(frozen=True)
class Work:
    """One row of the table."""

    name: str
    ranks: int
    # A program on PATH or in tests/benchmarks, and its arguments.
    command: tuple[str, ...]
    # The ranks are spread evenly over this many test hosts. With 0 they run on this one.
    hosts: int = 0
    standalone: bool = False
    # With "rsh", "ssh" or "slurm", no launcher has daemons on the hosts before the run, and that
    # is how it reaches them.
    cold: str = ""
    # The command is run as a job of its own this many times, as many at once as there are cores.
    tasks: int = 0
    # Each of the tasks is submitted by a rankrun of its own, and this many of those run at once.
    clients: int = 0
    # The MPI library that the program is built with. Not every launcher can wire it up.
    library: str = ""
    # A file of this size is copied to each host before the ranks start.
    preload_mib: int = 0
    # Open MPI's BTLs. With none it chooses for itself.
    transports: str = ""
    tagged: bool = False
    idle_seconds: float = 0
    # A run that writes less has failed.
    output_bytes: int = 0
    # Slow rows run fewer rounds.
    most_rounds: int = sys.maxsize

    @property
    def open_mpi(self) -> bool:
        return self.library == DEBIAN_OPEN_MPI

    def host_names(self) -> list[str]:
        return [f"n{number}" for number in range(1, self.hosts + 1)]

    def environment(self) -> dict[str, str]:
        """The same for every launcher, so that MPI_Init does the same work under each."""
        settings: dict[str, str] = {}
        if self.transports:
            settings.update(OMPI_MCA_pml="ob1", OMPI_MCA_btl=self.transports)
        if self.hosts:
            # The hosts share this machine's cores, which no other launcher would notice.
            settings.update(OMPI_MCA_mpi_yield_when_idle="1")
        return settings


def init_program(library: str) -> str:
    """The name of tests/benchmarks/init_finalize.c, once it is built with the library."""
    return "init_" + library.replace(" ", "_")


def cold_mpi(library: str, hosts: int) -> Work:
    return Work(f"{library} on {hosts} hosts, cold, by rsh", hosts,
                (init_program(library), str(hosts)), hosts, cold="rsh", library=library,
                most_rounds=11)


def mpi(name: str, ranks: int, transports: str, hosts: int = 0, standalone: bool = False) -> Work:
    return Work(name, ranks, (init_program(DEBIAN_OPEN_MPI), str(ranks)), hosts, standalone,
                library=DEBIAN_OPEN_MPI, transports=transports,
                most_rounds=11 if ranks > 2 else sys.maxsize)


def lines(name: str, hosts: int = 0, standalone: bool = False, tagged: bool = False,
          cold: str = "") -> Work:
    ranks, mib_each = 4, 60
    return Work(name, ranks, ("write_lines", str(mib_each)), hosts, standalone, cold, tagged=tagged,
                output_bytes=ranks * ((mib_each << 20) // LINE_BYTES) * LINE_BYTES)


WORKS = [
    cold_mpi("Open MPI 5", 16),
    cold_mpi("MPICH 5", 8),
    cold_mpi(DEBIAN_OPEN_MPI, 16),
    cold_mpi("MPICH 4", 8),
    Work("1 x true", 1, ("true",)),
    Work("1 x true, after 2 s idle", 1, ("true",), idle_seconds=2, most_rounds=11),
    Work("1 x true, standalone", 1, ("true",), standalone=True),
    Work("64 x true", 64, ("true",)),
    Work("64 x true, after 2 s idle", 64, ("true",), idle_seconds=2, most_rounds=11),
    mpi("2 x MPI_Init", 2, "self,vader"),
    mpi("2 x MPI_Init, standalone", 2, "self,vader", standalone=True),
    mpi("16 x MPI_Init", 16, "self,vader"),
    mpi("2 x MPI_Init, default transports", 2, ""),
    mpi("16 x MPI_Init, default transports", 16, ""),
    Work("sweep of 1,000 true", 1, ("true",), tasks=1000, most_rounds=5),
    Work("1,000 jobs of true from 8 clients", 1, ("true",), tasks=1000, clients=8, most_rounds=5),
    Work("sweep of 1,000 true, standalone", 1, ("true",), standalone=True, tasks=1000,
         most_rounds=5),
    Work("sweep of 40 MPI_Init, standalone", 1, (init_program(DEBIAN_OPEN_MPI), "1"),
         standalone=True, tasks=40, library=DEBIAN_OPEN_MPI, transports="self,vader",
         most_rounds=5),
    lines("240 MiB of lines"),
    lines("240 MiB of lines, standalone", standalone=True),
    lines("240 MiB of lines, standalone, tagged", standalone=True, tagged=True),
    lines("240 MiB of lines from 2 hosts", hosts=2),
    lines("240 MiB of lines from 2 hosts, cold", hosts=2, cold="rsh"),
    Work("preload 256 MiB to 4 hosts, cold", 4, ("true",), 4, cold="rsh", preload_mib=256,
         most_rounds=7),
    Work("true on 16 hosts", 16, ("true",), hosts=16),
    *(Work(f"true on {hosts} hosts, cold, by {way}", hosts, ("true",), hosts, cold=way,
           most_rounds=11)
      for way, sizes in (("rsh", (4, 16, 64)), ("ssh", (4, 16)), ("slurm", (4, 16)))
      for hosts in sizes),
    mpi("MPI_Init on 16 hosts", 16, "self,vader,tcp", hosts=16),
    mpi("MPI_Init on 16 hosts, default transports", 16, "", hosts=16),
]
