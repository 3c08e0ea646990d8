"""What a row needs around it: an sshd on each test host, a Slurm allocation, its input file."""

import contextlib
import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .works import WORKS, Work

SLURM = {"SLURM_CONF": "/run/rig/slurm/slurm.conf",
         # The hosts share /tmp, where their PMIx servers would collide.
         "SLURM_PMIX_TMPDIR": "/dev/shm"}
# A sweep's items are the lines of the file that this variable names.
ITEMS = "RANKD_BENCH_ITEMS"
# This variable names the file to preload.
PRELOAD = "RANKD_BENCH_PRELOAD"


@functools.cache
def start_service(*command: str) -> None:
    """Once. Its daemons end with the test hosts."""
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                   timeout=300)


def hosts_for(way: str) -> list[str]:
    names = max((work.host_names() for work in WORKS if work.cold == way), key=len)
    return [name for name in names if Path(f"/run/rig/{name}.pid").exists()]


def start_slurm() -> None:
    start_service("slurm", str(len(hosts_for("slurm"))))


@contextlib.contextmanager
def allocation(nodes: int) -> Iterator[dict[str, str]]:
    """Gives the variables that a shell from salloc would have."""
    start_slurm()
    command = ["salloc", "--quiet", f"--nodes={nodes}", "--ntasks-per-node=1", "sh", "-c",
               "env | grep ^SLURM_; echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, **SLURM}) as salloc:
        assert salloc.stdout
        variables = {}
        while line := salloc.stdout.readline().strip():
            name, _, variables[name] = line.partition("=")
        yield variables


@contextlib.contextmanager
def surroundings(work: Work) -> Iterator[None]:
    """Puts what launchers need to know of them in this process's environment."""
    with contextlib.ExitStack() as stack:
        added = {}
        if work.cold == "ssh":
            start_service("sshd", *hosts_for("ssh"))
        elif work.cold == "slurm":
            added = stack.enter_context(allocation(work.hosts))
        elif work.tasks:
            items = stack.enter_context(tempfile.NamedTemporaryFile("w"))
            print(*range(work.tasks), sep="\n", file=items, flush=True)
            added = {ITEMS: items.name}
        elif work.preload_mib:
            data = stack.enter_context(tempfile.NamedTemporaryFile())
            data.writelines(os.urandom(1 << 20) for _ in range(work.preload_mib))
            data.flush()
            added = {PRELOAD: data.name}
        os.environ.update(added)
        yield
        for name in added:
            del os.environ[name]
