"""The kinds of job, and the result that each has when nothing goes wrong."""

import random
import signal
import zlib
from dataclasses import dataclass

from harness import MPICH, OPEN_MPI

from .ranks import MOST_LINES, PLAIN, PMIX, SPAWNED_LABELS, label_of

# Of 100 jobs. One that uses MPI costs as much as ten others.
JOB_SHARES = {"plain": 28, "talkative": 12, "slow reader": 12, "stdin": 9, "detached": 12,
              "timeout": 6, "keep-going": 9, "Open MPI": 4, "MPICH": 4, "spawn": 4}
TIMEOUT_S = 2
GRACE_S = 1
EXIT_TIMEOUT = 124


@dataclass
class Job:
    number: int
    kind: str
    hosts: list[str]
    # These four are rank.c's arguments.
    ends: str
    lines: int
    pause_ms: int
    task: str = "none"
    library: str = PLAIN
    input_bytes: int = 0
    # How long the reader of its output waits before it reads.
    reader_delay_s: float = 0
    # Most users wait for an outage to pass. If none did, few jobs would get to run.
    waits_for_calm: bool = True

    @property
    def size(self) -> int:
        return len(self.ends)

    def options(self) -> list[str]:
        own = {"stdin": ["--stdin", "all"], "detached": ["--detach"],
               "keep-going": ["--keep-going"], "timeout": ["--timeout", str(TIMEOUT_S)]}
        # A host has a slot each time that it is named, so the job must use every one.
        slots = [self.hosts[index % len(self.hosts)] for index in range(len(self.labels()))]
        return ["-n", str(self.size), "--host", ",".join(slots), "--map-by", "node",
                "--grace", str(GRACE_S), *own.get(self.kind, [])]

    def arguments(self) -> list[str]:
        return [self.task, str(self.lines), str(self.pause_ms), self.ends]

    def input(self) -> bytes:
        return random.Random(self.number).randbytes(self.input_bytes)

    def labels(self) -> list[str]:
        return [*map(label_of, range(self.size)), *(SPAWNED_LABELS if self.task == "spawn" else "")]

    def own_result(self, label: str) -> str:
        """What that rank's task gives."""
        if self.task == "read":
            return f"read {self.input_bytes} {zlib.adler32(self.input())}"
        if self.task == "fence" and label != "a":
            return "fence 0"
        if self.task in ("sum", "spawn"):
            world = len(SPAWNED_LABELS) if label in SPAWNED_LABELS else self.size
            return f"world {world} sum {sum(range(len(self.labels())))}"
        return "ready"

    def own_outcomes(self) -> list[str]:
        return [{"k": "signaled", "w": "stopped"}.get(end, "exited") for end in self.ends]

    def own_code(self) -> int:
        if self.kind == "timeout":
            return EXIT_TIMEOUT
        codes = (128 + signal.SIGKILL if end == "k" else int(end) for end in self.ends)
        return next(filter(None, codes), 0)


def make_job(number: int, kind: str, nodes: list[str], dice: random.Random) -> Job:
    width = 3 if kind == "keep-going" else dice.randint(1, 3)
    size = width if kind == "keep-going" else dice.randint(width, 4)
    # Most jobs end with 0, since only then can a loss pass for a success.
    digits = "0123456789" if dice.random() < (0.5 if kind == "plain" else 0.15) else "0"
    job = Job(number, kind, dice.sample(nodes, width), ends="".join(dice.choices(digits, k=size)),
              lines=dice.randint(0, 120), pause_ms=dice.choice([0, 0, 30, 200, 500, 900]),
              waits_for_calm=dice.random() < 0.85)
    match kind:
        case "talkative":
            job.lines = dice.randint(1_000, MOST_LINES)
        case "slow reader":
            job.lines = dice.randint(MOST_LINES // 2, MOST_LINES)
            job.pause_ms = 0
            job.reader_delay_s = dice.uniform(1, 5)
        case "stdin":
            job.task = "read"
            job.input_bytes = dice.choice([0, 100, 70_000, 1_500_000])
        case "detached":
            job.lines = dice.choice([job.lines, 2_000])
        case "timeout":
            job.ends = "w" * size
            job.pause_ms = 0
        case "keep-going":
            job.library, job.task = PMIX, "fence"
            job.ends = dice.choice("k0") + job.ends[1:]
        case "Open MPI":
            job.library, job.task = OPEN_MPI, "sum"
        case "MPICH":
            # Across hosts its MPI_Finalize often hangs with no fault, under any launcher.
            job.library, job.task, job.hosts = MPICH, "sum", job.hosts[:1]
        case "spawn":
            job.library, job.task = OPEN_MPI, "spawn"
            job.hosts, job.ends = job.hosts[:2], job.ends[:2]
    return job
