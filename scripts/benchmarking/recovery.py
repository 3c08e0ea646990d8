"""Times how long after a failure all ranks run again, on test hosts.

The ranks are shell commands, so the times are the launcher's own, and hold no program's start-up.
"""

import contextlib
import os
import select
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from .launchers import quietly

KILLED = "restart after a killed rank"
SILENT = "restart after a silent host"
HOSTS = 3
RANKS = 2
SILENCE_LIMIT = 3
# torchrun would turn $$ into $.
RANK = ["sh", "-c", "read pid _ </proc/self/stat; echo running $(hostname) $pid; exec sleep 600"]
Command = Sequence[str | Path]


@contextlib.contextmanager
def started(commands: Sequence[Command]) -> Iterator[int]:
    """Gives the descriptor from which to read what all of the commands write."""
    reader, writer = os.pipe()
    launchers = [subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer,
                                  stderr=subprocess.DEVNULL) for command in commands]
    os.close(writer)
    try:
        yield reader
    finally:
        for launcher in launchers:
            launcher.terminate()
        for launcher in launchers:
            launcher.wait(120)
        os.close(reader)


def await_ranks(reader: int) -> dict[str, int]:
    """Waits until each rank has said that it runs, and gives their pids by host."""
    text = b""
    while text.count(b"\n") < RANKS:
        if not select.select([reader], [], [], 120)[0] or not (more := os.read(reader, 4096)):
            sys.exit("bench: a launcher did not start all of its ranks")
        text += more
    return {host: int(pid) for _, host, pid in map(str.split, text.decode().splitlines())}


def rankrun(programs: Path, hosts: str, *options: str) -> list[Command]:
    return [[programs / "rankrun", "--standalone", "--rsh", "rsh", "--host", hosts,
             "-n", str(RANKS), "-ppn", "1", "--bind-to", "none", "--retries", "1", *options, *RANK]]


def torchrun(program: Path, port: int) -> list[Command]:
    """An agent on each host. nsenter becomes the agent, so a signal to the command reaches it."""
    return [["nsenter", "--target", Path(f"/run/rig/{host}.pid").read_text().strip(), "--net",
             "--uts", "--ipc", "--mount", program, "--nnodes", str(RANKS), "--max-restarts", "1",
             "--rdzv-backend", "c10d", "--rdzv-endpoint", f"n1:{port}", "--no-python", *RANK]
            for host in ("n1", "n2")]


def time_killed_rank(commands: Sequence[Command]) -> float:
    with started(commands) as output:
        victim = await_ranks(output)["n2"]
        start = time.perf_counter()
        os.kill(victim, signal.SIGKILL)
        assert await_ranks(output).keys() == {"n1", "n2"}
        return (time.perf_counter() - start) * 1000


def time_silent_host(programs: Path) -> float:
    with started(rankrun(programs, "n1,n2,n3", "--silence-limit", str(SILENCE_LIMIT))) as output:
        assert await_ranks(output).keys() == {"n1", "n2"}
        start = time.perf_counter()
        quietly("ip", "link", "set", "v2", "nomaster")
        try:
            assert await_ranks(output).keys() == {"n1", "n3"}
            return (time.perf_counter() - start) * 1000
        finally:
            quietly("ip", "link", "set", "v2", "master", "br0")


def measure_killed_rank(programs: Path, peer: Path | None, rounds: int) -> list[float]:
    """The medians of rankrun and, if there is one, of torchrun, in milliseconds."""
    times = [[time_killed_rank(rankrun(programs, "n1,n2")),
              *([time_killed_rank(torchrun(peer, 29400 + turn))] if peer else [])]
             for turn in range(min(rounds, 7))]
    return [statistics.median(column) for column in zip(*times)]


def measure_silent_host(programs: Path, rounds: int) -> float:
    return statistics.median(time_silent_host(programs) for _ in range(min(rounds, 7)))
