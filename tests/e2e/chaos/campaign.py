"""One run: a seed gives the jobs and the faults, which start side by side at a steady pace.

The seed does not fix the timing, so a second run with it is alike and not the same.
"""

import math
import random
import statistics
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from harness import Site, wait_until
from harness.cluster import CONTROLLER

from .evidence import keep_case, keep_run
from .faults import Fault, Injector, fault_shares, make_fault
from .jobs import JOB_SHARES, Job, make_job
from .oracle import Case, Stay, Verdict, check_cores, check_starts, stays_of
from .ranks import build_programs, read_trace
from .testbed import HEAD, Testbed, reap_orphans
from .user import User

Kind = TypeVar("Kind")
MOST_JOBS_AT_ONCE = 32
MOST_FAULTS_AT_ONCE = 6


def deal(shares: Mapping[Kind, int], count: int, dice: random.Random) -> list[Kind]:
    """Each kind comes at least once, as far as the count allows."""
    kinds = dice.sample(list(shares), min(count, len(shares)))
    kinds += dice.choices(list(shares), list(shares.values()), k=count - len(kinds))
    dice.shuffle(kinds)
    return kinds


def describe_takeovers(faults: list[Fault]) -> str:
    times = [fault.taken_over - fault.began for fault in faults if fault.taken_over < math.inf]
    if not times:
        return ""
    return (f"; a new job had run after {statistics.median(times):.1f} s at the median, "
            f"and {max(times):.1f} s at most")


class Campaign:
    """Each job and each fault has a thread."""

    def __init__(self, site: Site, bed: Testbed, seed: int, evidence: Path) -> None:
        self._site = site
        self._bed = bed
        self._dice = random.Random(seed)
        self._evidence = evidence
        self._folder = site.folder()
        self._programs = build_programs(self._folder)
        self._injector = Injector(bed, random.Random(seed))
        self._threads: list[threading.Thread] = []
        self._verdicts: dict[int, tuple[Job, Verdict]] = {}
        self._stays: list[Stay] = []
        self._complaints: list[str] = []
        # After a failure outside any job, such as a daemon's crash, no verdict would mean anything.
        self._broken = False

    def run(self, job_count: int, fault_count: int, jobs_per_second: float) -> bool:
        """Prints a summary, and says whether all was right."""
        began = time.monotonic()
        dice = self._dice
        jobs = [make_job(number, kind, self._bed.node_names, dice)
                for number, kind in enumerate(deal(JOB_SHARES, job_count, dice))]
        faults = [make_fault(kind, self._bed, dice)
                  for kind in deal(fault_shares(self._bed), fault_count, dice)]
        self._start_all(jobs, faults, jobs_per_second)
        for thread in self._threads:
            thread.join()
        if not self._broken:
            self._check_aftermath()
        self._print_summary(time.monotonic() - began)
        if self._complaints:
            keep_run(self._evidence, self._bed, self._injector.history, self._complaints)
            print(f"The evidence is in {self._evidence}")
        return not self._complaints

    def _start_all(self, jobs: list[Job], faults: list[Fault], jobs_per_second: float) -> None:
        job_slots = threading.Semaphore(MOST_JOBS_AT_ONCE)
        fault_slots = threading.Semaphore(MOST_FAULTS_AT_ONCE)
        started = 0
        for job in jobs:
            if self._broken:
                return
            self._start(job_slots, self._run_job, job)
            time.sleep(self._dice.uniform(0, 2 / jobs_per_second))
            while started < (job.number + 1) * (len(faults) + 1) // (len(jobs) + 1):
                self._start(fault_slots, self._injector.inject, faults[started])
                started += 1
                reap_orphans()
            if job.number % 500 == 499:
                print(f"{job.number + 1} jobs and {started} faults have started", flush=True)

    def _start(self, slots: threading.Semaphore, work: Callable[[Kind], None], item: Kind) -> None:
        def guarded() -> None:
            try:
                work(item)
            except Exception:
                self._broken = True
                self._complain(f"the run is cut short at {item}:\n{traceback.format_exc()}")
            finally:
                slots.release()

        slots.acquire()
        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def _complain(self, complaint: str) -> None:
        self._complaints.append(complaint)
        print(complaint, flush=True)

    def _trace(self, job: Job) -> Path:
        return self._folder / f"trace-{job.number}"

    def _is_calm_for(self, job: Job) -> bool:
        now = time.monotonic()
        return not any(fault.overlaps(now, now) and (
            fault.daemon in (CONTROLLER, HEAD) or (fault.kind.harsh and fault.daemon in job.hosts))
            for fault in self._injector.history)

    def _run_job(self, job: Job) -> None:
        if job.waits_for_calm:
            wait_until(lambda: self._is_calm_for(job) or self._broken, "a calm moment", 600)
        self._trace(job).touch()
        seen = User(self._bed, job, self._programs[job.library], self._trace(job)).run()
        case = Case(job, seen, read_trace(self._trace(job)), self._injector.history)
        judgement = case.judge()
        self._verdicts[job.number] = job, judgement.verdict
        if judgement.verdict == Verdict.EXACT and seen.report:
            self._stays += stays_of(job.number, seen.report)
        if judgement.complaints:
            self._complain(f"job {job.number} ({job.kind}): {judgement.complaints[0]}")
            keep_case(self._evidence, case, judgement)

    def _check_aftermath(self) -> None:
        for daemon in self._bed.daemons:
            if not self._bed.is_running(daemon):
                self._complain(f"{daemon} has ended by itself")
                return
        try:
            self._site.wait_until_clean(30)
        except AssertionError as leftovers:
            self._complain(str(leftovers))
        for complaint in check_cores(self._stays):
            self._complain(complaint)
        for job, verdict in list(self._verdicts.values()):
            late = check_starts(verdict, read_trace(self._trace(job)))
            if late and verdict != Verdict.WRONG:
                self._verdicts[job.number] = job, Verdict.WRONG
                self._complain(f"job {job.number} ({job.kind}): {late[0]}")

    def _print_summary(self, seconds: float) -> None:
        counts = Counter((job.kind, verdict) for job, verdict in self._verdicts.values())
        rows = {kind: [counts[kind, verdict] for verdict in Verdict] for kind in JOB_SHARES}
        rows["all"] = [sum(column) for column in zip(*rows.values())]
        print(f"\n{'':12}{'jobs':>6}", *(f"{verdict.value:>14}" for verdict in Verdict))
        for kind, row in rows.items():
            print(f"{kind:12}{sum(row):6}", *(f"{count:14}" for count in row))
        history = self._injector.history
        print(f"\n{len(history):6} faults")
        for fault_kind in fault_shares(self._bed):
            faults = [fault for fault in history if fault.kind == fault_kind]
            print(f"{len(faults):6} {fault_kind.name}{' (harsh)' * fault_kind.harsh}"
                  + describe_takeovers(faults))
        if overruns := sum(fault.overran() for fault in history):
            print(f"{overruns:6} of the gentle ones were undone too late, and counted as harsh")
        print(f"\n{seconds:.0f} seconds")
