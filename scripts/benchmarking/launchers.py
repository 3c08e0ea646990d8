"""How each launcher is told the same thing, and the daemons that keep it warm.

On test hosts every launcher leaves its ranks unbound: the hosts share this machine's cores, so the
first ranks of all of them would get the same one.
"""

import contextlib
import os
import re
import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .services import ITEMS, PRELOAD, SLURM, start_slurm
from .works import Work

AS_ROOT = {f"{project}_ALLOW_RUN_AS_ROOT{end}": "1"
           for project in ("OMPI", "PRTE") for end in ("", "_CONFIRM")}
# The path of each MPI library's own launcher, for the libraries that are installed.
OWN_LAUNCHERS: dict[str, str | None] = {}


def count_cores() -> int:
    return len({Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings").read_text()
                for cpu in os.sched_getaffinity(0)})


def quietly(*command: str | Path) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=300)
    if done.returncode != 0:
        sys.exit(f"bench: {' '.join(map(str, command))} failed:\n{done.stderr}")


def slots(work: Work) -> str:
    return ",".join(f"{host}:{work.ranks // work.hosts}" for host in work.host_names())


def is_for_daemons(work: Work) -> bool:
    """The output rows run past the limit under prun and srun, whose daemons then keep the slots."""
    return work.hosts > 0 and not work.cold and not work.output_bytes


def on_hosts(work: Work, option: str, *by_rsh: str) -> list[str]:
    """Inside Slurm the allocation names the hosts, and ssh is every launcher's default."""
    return when(work.cold != "slurm", option, slots(work)) + when(work.cold in ("", "rsh"), *by_rsh)


def under_xargs(command: list[str], at_once: int = 0) -> list[str]:
    return ["xargs", "-a", os.environ[ITEMS], "-P", str(at_once or count_cores()), "-I", "{}",
            *command]


def when(condition: object, *words: str) -> list[str]:
    return list(words) if condition else []


@dataclass
class Launcher:
    name: str
    path: str
    # How it finds its daemons.
    environment: dict[str, str] = field(default_factory=dict)

    def takes(self, work: Work) -> bool:
        """An MPI program is timed under its library's own launcher, which has the same path."""
        if work.library:
            return not work.tasks and self.path == OWN_LAUNCHERS.get(work.library)
        return not work.tasks and not work.preload_mib

    def variables(self, work: Work) -> dict[str, str]:
        return {**os.environ, **work.environment(), **({} if work.cold else self.environment)}

    def options(self, work: Work) -> list[str]:
        raise NotImplementedError

    def command(self, work: Work) -> list[str]:
        program, *arguments = work.command
        return [self.path, "-n", str(work.ranks), *self.options(work),
                shutil.which(program) or program, *arguments]

    @contextlib.contextmanager
    def daemons(self, folder: Path, hosts: list[str]) -> Iterator[None]:
        """On those test hosts, or with none on this one."""
        yield


class Rankrun(Launcher):
    def takes(self, work: Work) -> bool:
        return True

    def command(self, work: Work) -> list[str]:
        command = super().command(work)
        return under_xargs(command, work.clients) if work.clients else command

    def options(self, work: Work) -> list[str]:
        if work.hosts:
            return [*on_hosts(work, "--host", *when(work.cold, "--rsh", "rsh")),
                    *when(work.preload_mib, "--preload-files", os.environ.get(PRELOAD, "")),
                    "--bind-to", "none"]
        if work.tasks and not work.clients:
            return [*when(work.standalone, "--standalone"), "--each", os.environ[ITEMS]]
        return (when(work.standalone, "--standalone") + when(work.tagged, "--tag-output")
                + when(work.ranks > count_cores(), "--oversubscribe"))

    @contextlib.contextmanager
    def daemons(self, folder: Path, hosts: list[str]) -> Iterator[None]:
        rankctl = (Path(self.path).with_name("rankctl"), "--dir", folder / "cluster")
        where = ["--host", ",".join(hosts), "--rsh", "rsh"] if hosts else ["--local", "1"]
        quietly(*rankctl, "up", *where)
        self.environment["RANKD_SOCKET"] = str(folder / "cluster/rankd.sock")
        try:
            yield
        finally:
            quietly(*rankctl, "down")


class Xargs(Launcher):
    """No launcher at all."""

    def takes(self, work: Work) -> bool:
        return work.tasks > 0 and not work.open_mpi

    def command(self, work: Work) -> list[str]:
        return under_xargs(list(work.command))


class Cat(Launcher):
    """Copies a file through the starter to all hosts at once, and then removes the copies."""

    def takes(self, work: Work) -> bool:
        return work.preload_mib > 0

    def command(self, work: Work) -> list[str]:
        # The test hosts' starter would hand the file itself to the remote cat. ssh has a pipe.
        copy = f'{self.path} "$0" | rsh "$host" "cat >$0.$host && rm $0.$host"'
        return ["sh", "-c", f"for host; do {copy} & done; wait", os.environ[PRELOAD],
                *work.host_names()]


class OpenMpi4(Launcher):
    def takes(self, work: Work) -> bool:
        return work.open_mpi or super().takes(work)

    def command(self, work: Work) -> list[str]:
        command = super().command(work)
        return under_xargs(command) if work.tasks else command

    def options(self, work: Work) -> list[str]:
        if work.hosts:
            return [*on_hosts(work, "--host", "--mca", "plm_rsh_agent", "rsh"), "--bind-to", "none"]
        if work.tasks:
            # Each would bind its rank to the first core.
            return ["--bind-to", "none"]
        return (when(work.tagged, "--tag-output")
                + when(work.ranks > count_cores(), "--oversubscribe"))


class OpenMpi5(Launcher):
    def options(self, work: Work) -> list[str]:
        if work.hosts:
            return [*on_hosts(work, "--host", "--prtemca", "plm_ssh_agent", "rsh"), "--bind-to",
                    "none"]
        return (when(work.tagged, "--output=tag")
                + when(work.ranks > count_cores(), "--map-by", ":OVERSUBSCRIBE"))


class Hydra(Launcher):
    def options(self, work: Work) -> list[str]:
        if work.hosts:
            return on_hosts(work, "-hosts", "-launcher", "rsh", "-launcher-exec",
                            str(shutil.which("rsh")))
        return when(work.tagged, "-l")


class Prun(Launcher):
    """Open MPI 5's launcher for daemons that stay."""

    uri = ""

    def takes(self, work: Work) -> bool:
        return is_for_daemons(work) and not work.open_mpi

    def options(self, work: Work) -> list[str]:
        return ["--dvm-uri", f"file:{self.uri}", "--host", slots(work), "--bind-to", "none"]

    @contextlib.contextmanager
    def daemons(self, folder: Path, hosts: list[str]) -> Iterator[None]:
        self.uri = str(folder / "dvm.uri")
        command = [str(Path(self.path).with_name("prte")), "--report-uri", self.uri, "--prtemca",
                   "plm_ssh_agent", "rsh", "--host", ",".join(f"{host}:2" for host in hosts)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as prte:
            assert prte.stdout
            try:
                if not select.select([prte.stdout], [], [], 120)[0] or not prte.stdout.readline():
                    sys.exit("bench: prte did not start")
                yield
            finally:
                prte.terminate()


class Srun(Launcher):
    def takes(self, work: Work) -> bool:
        return is_for_daemons(work)

    def options(self, work: Work) -> list[str]:
        return ["--nodes", str(work.hosts), "--cpu-bind=none",
                f"--mpi={'pmix' if work.open_mpi else 'none'}"]

    @contextlib.contextmanager
    def daemons(self, folder: Path, hosts: list[str]) -> Iterator[None]:
        start_slurm()
        self.environment.update(SLURM)
        yield


KINDS: dict[str, type[Launcher]] = {
    "rankrun": Rankrun, "openmpi": OpenMpi4, "prrte": OpenMpi5, "hydra": Hydra, "prun": Prun,
    "srun": Srun, "xargs": Xargs, "cat": Cat,
}


def parse_peer(text: str) -> Launcher:
    match = re.fullmatch(r"([^=]+)=([^:]+):(.+)", text)
    if not match or match[2] not in KINDS:
        sys.exit(f"bench: {text} is not NAME=KIND:PATH, with a KIND of {', '.join(KINDS)}")
    path = shutil.which(match[3])
    if not path:
        sys.exit(f"bench: {match[3]} is not installed; see scripts/install-deps and test-mpis")
    return KINDS[match[2]](match[1], path)
