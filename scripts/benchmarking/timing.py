"""Runs launchers in turns, and times them."""

import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field

from .launchers import Launcher
from .works import Work

# Whatever a launcher does after it has returned must not slow the next one.
PAUSE_SECONDS = 0.05
PAUSE_SECONDS_PER_HOST = 0.02
SCRAP = bytearray(1 << 20)


@dataclass
class Tally:
    milliseconds: list[float] = field(default_factory=list)
    hangs: int = 0
    failures: int = 0

    def median(self) -> float | None:
        return statistics.median(self.milliseconds) if self.milliseconds else None

    def is_hopeless(self) -> bool:
        return not self.milliseconds and self.hangs + self.failures >= 2


def drain(pipe: int, deadline: float) -> int | None:
    """Reads to the end and gives the number of bytes, or None if the time runs out."""
    total = 0
    while (left := deadline - time.perf_counter()) > 0 and select.select([pipe], [], [], left)[0]:
        count = os.readv(pipe, [SCRAP])
        if count == 0:
            return total
        total += count
    return None


def ends_by(process: subprocess.Popen[bytes], deadline: float) -> bool:
    """Popen.wait() polls when it has a time limit, which would add milliseconds."""
    pidfd = os.pidfd_open(process.pid)
    ended = select.select([pidfd], [], [], max(0, deadline - time.perf_counter()))[0]
    os.close(pidfd)
    return bool(ended)


def run_once(launcher: Launcher, work: Work, limit_seconds: float, tally: Tally) -> None:
    command = launcher.command(work)
    environment = launcher.variables(work)
    time.sleep(work.idle_seconds or PAUSE_SECONDS + work.hosts * PAUSE_SECONDS_PER_HOST)
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        # Its input stays open: Hydra may die of SIGPIPE if it passes an end-of-file on too late.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=errors, env=environment, start_new_session=True) as process:
            assert process.stdout
            written = drain(process.stdout.fileno(), start + limit_seconds)
            if written is None or not ends_by(process, start + limit_seconds):
                tally.hangs += 1
                process.terminate()
                drain(process.stdout.fileno(), time.perf_counter() + 3)
                os.killpg(process.pid, signal.SIGKILL)
                return
            elapsed = time.perf_counter() - start
        if process.returncode == 0 and written >= work.output_bytes:
            tally.milliseconds.append(elapsed * 1000)
            return
        tally.failures += 1
        errors.seek(0)
        print(f"bench: {' '.join(command)} exited {process.returncode} after {written} bytes:",
              errors.read(500).decode(errors="replace"), file=sys.stderr)


def measure(work: Work, launchers: list[Launcher], rounds: int, limit: float) -> dict[str, Tally]:
    able = [launcher for launcher in launchers if launcher.takes(work)]
    for launcher in able:
        run_once(launcher, work, limit, Tally())  # It warms the caches.
    tallies = {launcher.name: Tally() for launcher in able}
    for turn in range(min(rounds, work.most_rounds)):
        first = turn % len(able)
        for launcher in able[first:] + able[:first]:
            if not tallies[launcher.name].is_hopeless():
                run_once(launcher, work, limit, tallies[launcher.name])
    return tallies
