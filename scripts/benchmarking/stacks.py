"""Times `rankctl stacks` beside eu-stack on each rank, both with files and lines."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .launchers import quietly

NAME = "stacks of 256 ranks"
RANKS = 256
SOURCE = Path(__file__).resolve().parents[2] / "tests/benchmarks/init_wait.c"


def timed(commands: Sequence[Sequence[str | Path]]) -> float:
    """Gives milliseconds. Each command must have seen the function in which the ranks wait."""
    start = time.perf_counter()
    for command in commands:
        output = subprocess.check_output(command, text=True, timeout=60)
        assert "wait_for_the_end" in output and "init_wait.c" in output, output
    return (time.perf_counter() - start) * 1000


def measure(programs: Path, scratch: Path, rounds: int) -> list[float]:
    """The medians of rankctl and of eu-stack."""
    quietly("mpicc.openmpi", "-g", "-o", scratch / "init_wait", SOURCE)
    environment = {**os.environ, "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}
    with subprocess.Popen([programs / "rankrun", "--standalone", "--timeout", "30m",
                           "-n", str(RANKS), scratch / "init_wait"],
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          env=environment) as job:
        try:
            assert job.stdout and all(job.stdout.readline() for _ in range(RANKS))
            ask: list[str | Path] = [programs / "rankctl", "stacks", "--standalone", str(job.pid)]
            [stack] = json.loads(subprocess.check_output([*ask, "--json"]))["stacks"]
            assert stack["ranks"] == f"0-{RANKS - 1}"
            report = subprocess.check_output([ask[0], "show", *ask[2:], "--json"])
            each = [["eu-stack", "--source", "-1", "--pid", str(rank["pid"])]
                    for rank in json.loads(report)["ranks"]]
            times = [(timed([ask]), timed(each)) for _ in range(min(rounds, 5))]
        finally:
            job.terminate()
    return [statistics.median(column) for column in zip(*times)]
