"""Where the time of one warm launch goes, by the times in the jobs' own reports."""

import json
import os
import statistics
import subprocess
import time
from datetime import datetime
from pathlib import Path

from .launchers import Launcher
from .timing import PAUSE_SECONDS
from .works import Work

STAGES = [
    "rankrun loads, and its request reaches the controller",
    "the job is planned and committed, and its shepherd is ready to start the rank",
    "the rank runs",
    "the shepherd cleans up, and the controller hears of it",
    "the result is committed, and rankrun exits",
]


def time_stages(rankrun: Launcher, work: Work) -> list[float]:
    environment = {**os.environ, **rankrun.environment}
    command = rankrun.command(work)
    time.sleep(PAUSE_SECONDS)
    start = time.time()
    subprocess.run(command, env=environment, stdin=subprocess.PIPE, check=True)
    end = time.time()

    def ask(*words: str) -> bytes:
        return subprocess.check_output([Path(rankrun.path).with_name("rankctl"), *words, "--json"],
                                       env=environment, timeout=60)

    job = json.loads(ask("show", str(json.loads(ask("jobs"))["jobs"][-1]["job"])))
    rank = job["ranks"][0]
    marks = [job["submit_time"], rank["start_time"], rank["end_time"], job["end_time"]]
    times = [start, *(datetime.fromisoformat(mark).timestamp() for mark in marks), end]
    return [(later - earlier) * 1000 for earlier, later in zip(times, times[1:])]


def print_breakdown(rankrun: Launcher, work: Work, rounds: int) -> None:
    runs = [time_stages(rankrun, work) for _ in range(rounds)]
    for stage, milliseconds in zip(STAGES, zip(*runs)):
        print(f"  {statistics.median(milliseconds):4.1f}  {stage}", flush=True)
