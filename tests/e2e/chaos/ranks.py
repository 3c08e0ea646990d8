"""The program that the jobs run, rank.c: how it is built, what it prints, and its trace."""

import functools
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from harness import MPICH, OPEN_MPI

PLAIN = "plain"
PMIX = "pmix"
SPAWNED_LABELS = "AB"
MOST_LINES = 12_000


def build_programs(folder: Path) -> dict[str, Path]:
    """They are built here so that a run needs no more of a release than its five programs."""
    pmix = subprocess.check_output(["pkg-config", "--cflags", "--libs", "pmix"], text=True).split()
    commands = {PLAIN: ["cc"], PMIX: ["cc", "-DWITH_PMIX", *pmix],
                OPEN_MPI: ["mpicc.openmpi", "-DWITH_MPI"], MPICH: ["mpicc.mpich", "-DWITH_MPI"]}
    programs = {library: folder / f"rank.{library}" for library in commands}
    for library, (compiler, *flags) in commands.items():
        subprocess.run([compiler, "-O1", "-Wall", "-o", programs[library],
                        Path(__file__).with_name("rank.c"), *flags], check=True)
    return programs


def label_of(rank: int) -> str:
    return chr(ord("a") + rank)


def rank_of(label: str) -> int:
    return ord(label.lower()) - ord("a")


@functools.cache
def _numbered_lines(label: str) -> list[bytes]:
    return [f"{label} {number} {'0' * (1 + number * 7 % 150)}\n".encode()
            for number in range(MOST_LINES)]


def whole_stdout(label: str, result: str, count: int) -> bytes:
    return f"{label} result {result}\n".encode() + b"".join(_numbered_lines(label)[:count])


def whole_stderr(label: str) -> str:
    return f"{label} on stderr"


@dataclass
class RankTrace:
    """What one rank did, by its own account. A write is noted after it has been made."""

    # On the monotonic clock, in seconds. There must be only one.
    starts: list[float] = field(default_factory=list)
    shepherd: int | None = None
    result: str | None = None
    stdout_bytes: int = 0
    stderr_bytes: int = 0


def read_trace(path: Path) -> dict[str, RankTrace]:
    """By label, for the ranks that have started."""
    ranks: dict[str, RankTrace] = defaultdict(RankTrace)
    for line in path.read_text().split("\n")[:-1]:
        label, event, value = line.split(" ", 2)
        rank = ranks[label]
        match event:
            case "start":
                rank.starts.append(int(value) / 1000)
            case "shepherd":
                rank.shepherd = int(value)
            case "result":
                rank.result = value
            case "stdout":
                rank.stdout_bytes += int(value)
            case "stderr":
                rank.stderr_bytes += int(value)
    return dict(ranks)
