"""The application's own speed, under rankrun and under each MPI library's own launcher."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from .libraries import Library

OPERATIONS = ("ping-pong", "allreduce")
SOURCE = Path(__file__).resolve().parents[2] / "tests/benchmarks/message_speed.c"
LIMIT_SECONDS = 120


def run_once(command: list[str], library: Library) -> list[float]:
    """The microseconds of each of OPERATIONS."""
    # Its input stays open: Hydra may die of SIGPIPE if it passes an end-of-file on too late.
    reader, writer = os.pipe()
    try:
        done = subprocess.run(command, stdin=reader, capture_output=True, text=True,
                              env=os.environ | library.environment, timeout=LIMIT_SECONDS)
    finally:
        os.close(reader)
        os.close(writer)
    if done.returncode != 0:
        sys.exit(f"bench: {' '.join(command)} exited {done.returncode}:\n{done.stderr}")
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def measure(library: Library, programs: Path, scratch: Path, rounds: int) -> list[list[float]]:
    """For each operation: the median time under the library's launcher, and the shares of that
    under its drop-in folder and under rankrun.

    A virtual machine's CPUs move about, which changes these times threefold for seconds on end.
    So a share is the median of the ratios within each round.
    """
    program = scratch / "message_speed"
    library.compile(SOURCE, program)
    drop_in = programs.parent / "drop-in" / library.folder
    commands = [[library.launcher], [f"{drop_in}/mpiexec", "--standalone"],
                [f"{programs}/rankrun", "--standalone"]]
    runs: list[list[list[float]]] = [[] for _ in commands]
    for turn in range(rounds * len(commands)):
        # Each round begins with another launcher.
        which = (turn + turn // len(commands)) % len(commands)
        runs[which].append(run_once([*commands[which], "-n", "2", str(program)], library))
    own, *ours = runs
    return [[statistics.median(run[at] for run in own),
             *(statistics.median(run[at] / peer[at] for run, peer in zip(some, own))
               for some in ours)] for at in range(len(OPERATIONS))]
