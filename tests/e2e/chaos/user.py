"""Runs a job as its user would, and gathers all that the user gets to see."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from harness import Cluster, Finished, Json, Running, descendants, wait_until

from .jobs import Job

# No job takes more than a few seconds of its own, and no outage much more than the silence limit.
HANG_LIMIT_S = 90


@dataclass
class Seen:
    """Of rankrun, or of `rankctl attach` for a detached job. Times are on the monotonic clock."""

    began: float
    ended: float = 0
    code: int = 0
    stdout: bytes = b""
    stderr: str = ""
    # None if there is none, or it is not whole.
    report: Json | None = None
    # The job's number, where rankrun gave one with --detach.
    detached_as: str | None = None
    # If it had to be killed: the state of the cluster before that.
    hang: str | None = None
    commands: list[str] = field(default_factory=list)


class User:
    """Runs one job."""

    def __init__(self, cluster: Cluster, job: Job, program: Path, trace: Path) -> None:
        self._cluster = cluster
        self._job = job
        self._words = [*job.options(), str(program), str(trace), *job.arguments()]
        self._seen = Seen(began=time.monotonic())

    def run(self) -> Seen:
        if self._job.kind == "detached":
            self._run_detached()
        elif self._job.reader_delay_s:
            self._run_into_slow_reader()
        else:
            self._finish(self._cluster.start(*self._words, input=self._job.input()))
        return self._seen

    def _time_left(self) -> float:
        return max(0, self._seen.began + HANG_LIMIT_S - time.monotonic())

    def _run_into_slow_reader(self) -> None:
        running = self._cluster.start(*self._words, stdout=subprocess.PIPE)
        assert running.process.stdout
        blocks = []
        with running.process.stdout as pipe:
            time.sleep(self._job.reader_delay_s)
            while select.select([pipe], [], [], self._time_left())[0] and (
                    block := os.read(pipe.fileno(), 1 << 20)):
                blocks.append(block)
            self._finish(running)
        self._seen.stdout = b"".join(blocks)

    def _run_detached(self) -> None:
        seen = self._seen
        self._finish(self._cluster.start(*self._words, report=False))
        if seen.code != 0:
            return
        seen.detached_as = number = seen.stdout.decode().strip()
        # rankctl rides out an outage, but does not start during one of its own node's rankd.
        while True:
            self._finish(self._cluster.spawn("rankctl", "attach", number))
            if seen.hang or seen.stdout or "cannot connect to" not in seen.stderr:
                break
            time.sleep(0.2)
        if seen.hang:
            wait_until(lambda: self._cluster.ctl("cancel", "--force", number).code == 0,
                       f"job {number} to be cancelled")

        def shown() -> bool:
            done = self._cluster.ctl("show", number, "--json")
            seen.report = json.loads(done.out) if done.code == 0 else None
            _discard(done)
            return seen.report is not None

        wait_until(shown, f"the report of job {number}")

    def _finish(self, running: Running) -> None:
        seen = self._seen
        seen.commands.append(str(running.process.args))
        try:
            running.process.wait(self._time_left())
        except subprocess.TimeoutExpired:
            seen.hang = self._describe_cluster()
            running.process.kill()
        seen.ended = time.monotonic()
        done = running.finish()
        seen.code, seen.stdout, seen.stderr = done.code, done.out, done.stderr
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            seen.report = done.report
        _discard(done)

    def _describe_cluster(self) -> str:
        views = self._cluster.shell("""rankctl nodes; rankctl jobs --active
            for job in $(rankctl jobs --active | awk 'NR > 1 { print $1 }'); do
              rankctl show "$job"
            done""", limit=HANG_LIMIT_S)
        return "\n".join([views.stdout, views.stderr, *map(str, descendants())])


def _discard(done: Finished) -> None:
    """The output of thousands of jobs would fill a disk."""
    shutil.rmtree(done.report_file.parent)
