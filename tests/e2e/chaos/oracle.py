"""Judges what a job's user saw, against what its ranks did and the faults that it met.

- Whatever happens, each rank's lines are whole and in order, and no rank runs twice.
- Output that a rank wrote and the user did not get is named on stderr and in the report.
- A result other than the job's own is loud, and needs a harsh fault that touched this very job.
- A refusal needs a fault too, and the job never runs.
- A submission that gets no answer needs a fault, and its user hears that the job may have started.
- No two jobs have ranks on one core at one time.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from harness import MPICH, OPEN_MPI, Json, ids
from harness.cluster import CONTROLLER

from .faults import SHEPHERD, Act, Fault
from .jobs import GRACE_S, TIMEOUT_S, Job
from .ranks import RankTrace, rank_of, whole_stderr, whole_stdout
from .testbed import HEAD
from .user import Seen

EXIT_RUNTIME = 125
# What rankrun may take beyond --timeout and --grace.
TIMEOUT_SLACK_S = 6
# These say what a job waits for, and explain no failure.
NOTICE = re.compile(r"waiting|still trying|is back")
MAY_HAVE_STARTED = "If the job has started, it will be killed"
CUT_SHORT = re.compile(r"output of ranks? ([\d,-]+).* cut short")


class Verdict(Enum):
    EXACT = "exact results"
    LOUD = "loud failures"
    REFUSED = "refusals"
    UNANSWERED = "unanswered"
    WRONG = "wrong results"
    HUNG = "hangs"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    complaints: tuple[str, ...] = ()


class Case:
    """One job that has ended. `history` is every fault so far."""

    def __init__(self, job: Job, seen: Seen, trace: dict[str, RankTrace],
                 history: list[Fault]) -> None:
        self.job = job
        self.seen = seen
        self.trace = trace
        self.faults = [fault for fault in history if fault.overlaps(seen.began, seen.ended)
                       and fault.daemon in (CONTROLLER, HEAD, *job.hosts)]
        self._report = seen.report or {}
        self._errors = seen.stderr.splitlines()
        self._messages = [line for line in self._errors
                          if line.startswith(("rankrun: ", "rankctl: "))]

    def judge(self) -> Judgement:
        if overdue := self._overdue():
            return Judgement(Verdict.HUNG, (overdue,))
        if self._was_refused():
            verdict = Verdict.UNANSWERED if self._may_have_started() else Verdict.REFUSED
            complaints = list(self._check_refusal())
        else:
            complaints = []
            short = self._check_output(complaints)
            complaints += [*self._check_report(), *self._check_losses_are_named(short)]
            differences = list(self._differences(short))
            verdict = Verdict.LOUD if differences else Verdict.EXACT
            if differences:
                complaints += self._check_failure(differences)
        complaints += check_starts(verdict, self.trace)
        return Judgement(Verdict.WRONG if complaints else verdict, tuple(complaints))

    def _overdue(self) -> str | None:
        if self.seen.hang:
            return "it did not end"
        starts = [start for rank in self.trace.values() for start in rank.starts]
        if self.job.kind != "timeout" or not starts:
            return None
        # The time counts from the launch, which rankrun cannot hear of during an outage.
        launch = min(starts)
        heard = max([launch, *(fault.recovered for fault in self.faults
                               if fault.daemon in (CONTROLLER, HEAD)
                               and fault.overlaps(launch, launch + 0.1))])
        if self.seen.ended > heard + TIMEOUT_S + GRACE_S + TIMEOUT_SLACK_S:
            return f"with a timeout of {TIMEOUT_S} s, it took {self.seen.ended - launch:.1f} s"
        return None

    def _is_loud(self) -> bool:
        return self.seen.code > 0 and any(CUT_SHORT.search(line) or not NOTICE.search(line)
                                          for line in self._messages)

    def _was_refused(self) -> bool:
        if self.job.kind == "detached":
            return self.seen.detached_as is None
        return self._report.get("state") == "refused" or (
            self._report.get("state") == "waiting" and self._may_have_started())

    def _may_have_started(self) -> bool:
        return any(MAY_HAVE_STARTED in line for line in self._messages)

    def _check_refusal(self) -> Iterator[str]:
        if self.seen.code != EXIT_RUNTIME or not self._messages or self.seen.stdout:
            yield f"a refusal must have code {EXIT_RUNTIME}, a message and no output"
        if not any(fault.daemon in (CONTROLLER, HEAD) or self._may_break(fault)
                   for fault in self.faults):
            yield "it was refused, and no fault explains that"

    def _check_output(self, complaints: list[str]) -> list[str]:
        """Gives the labels of the ranks that wrote more than arrived."""
        lines: dict[str, list[bytes]] = defaultdict(list)
        for line in self.seen.stdout.splitlines(keepends=True):
            lines[chr(line[0])].append(line)
        complaints += [f"no rank wrote the line {found[0][:60]!r}"
                       for label, found in lines.items() if label not in self.trace][:1]
        short = []
        for label, rank in self.trace.items():
            whole = whole_stdout(label, rank.result, self.job.lines) if rank.result else b""
            got = b"".join(lines[label])
            # rankrun may end a line that its rank never finished.
            if not whole.startswith(got):
                got = got.removesuffix(b"\n")
            errors = self._errors.count(whole_stderr(label))
            if not whole.startswith(got) or errors > 1:
                complaints.append(f"the lines of rank {label} are torn, repeated or out of order")
            elif len(got) < rank.stdout_bytes or (rank.stderr_bytes and not errors):
                short.append(label)
        return short

    def _check_report(self) -> Iterator[str]:
        if self.seen.report is None:
            yield "there is no whole report"
            return
        # `rankctl attach` can also fail for its own part, after the job has ended well.
        codes = [self._report.get("exit_code")] + [EXIT_RUNTIME] * (self.job.kind == "detached")
        if self.seen.code not in codes:
            yield f"the code is {self.seen.code}, but the report has {codes[0]}"
        for rank, end in zip(self._report.get("ranks", []), self.job.ends):
            # An MPI library exits with a code of its own when a peer has gone.
            if rank.get("outcome") == "exited" and str(rank["code"]) != end and (
                    self.job.task in ("none", "read")):
                yield f"rank {rank['rank']} is reported to have exited with {rank['code']}"

    def _check_losses_are_named(self, short: list[str]) -> Iterator[str]:
        said = {rank for line in self._messages for ranks in CUT_SHORT.findall(line)
                for rank in ids(ranks)}
        recorded = {("job" in loss, rank) for loss in self._report.get("lost_output", [])
                    for rank in ids(loss["ranks"])}
        for label in short:
            if rank_of(label) not in said:
                yield f"output of rank {label} is missing, and stderr does not say so"
            # A spool that is out of reach today may be whole, so the job's report cannot know.
            elif (label.isupper(), rank_of(label)) not in recorded and not self._spool_was_away():
                yield f"output of rank {label} is missing, and the report does not say so"

    def _spool_was_away(self) -> bool:
        return self.job.kind == "detached" and any(
            fault.is_harsh() and fault.kind.victim != SHEPHERD and fault.kind.act != Act.FILL_DISK
            and fault.daemon in self.job.hosts for fault in self.faults)

    def _differences(self, short: list[str]) -> Iterator[str]:
        job = self.job
        if self.seen.code != job.own_code():
            yield f"the code is {self.seen.code}, not {job.own_code()}"
        outcomes = [rank.get("outcome") for rank in self._report.get("ranks", [])]
        if outcomes != job.own_outcomes():
            yield f"the outcomes are {outcomes}"
        if short or self._report.get("lost_output"):
            yield "output is lost"
        # The time limit may come before a rank has started, or has written all.
        for label in job.labels() if job.kind != "timeout" else []:
            rank = self.trace.get(label)
            if not rank or not rank.stderr_bytes:
                yield f"rank {label} did not run to its end"
            elif rank.result != job.own_result(label):
                yield f"rank {label} has the result '{rank.result}'"

    def _check_failure(self, differences: list[str]) -> Iterator[str]:
        if not self._is_loud():
            yield f"it failed quietly: {'; '.join(differences)}"
        if not any(map(self._may_break, self.faults)) and not self._left_at_its_timeout():
            yield f"no harsh fault touched it, yet {'; '.join(differences)}"

    def _left_at_its_timeout(self) -> bool:
        """rankrun does not wait out even a gentle fault beyond its time limit."""
        limit = self.seen.began + TIMEOUT_S + GRACE_S
        return (self.job.kind == "timeout" and self.seen.code == self.job.own_code()
                and any(fault.overlaps(limit, self.seen.ended) for fault in self.faults))

    def _may_break(self, fault: Fault) -> bool:
        if not fault.is_harsh():
            return False
        if fault.daemon == HEAD:
            return self.job.kind != "detached"
        ranks = [self.trace.get(label) for label in self.job.labels()]
        if fault.kind.victim == SHEPHERD:
            return any(not rank or rank.shepherd in (None, fault.pid) for rank in ranks)
        if fault.kind.act == Act.FILL_DISK:
            # A job that already runs needs the disk only for a spool, or for its MPI library.
            return (self.job.kind == "detached" or self.job.library in (OPEN_MPI, MPICH)
                    or any(not rank or rank.starts[0] > fault.began for rank in ranks))
        return True


def check_starts(verdict: Verdict, trace: dict[str, RankTrace]) -> list[str]:
    """This must hold for good, so it is checked again when the whole run is over."""
    complaints = [f"rank {label} ran {len(rank.starts)} times"
                  for label, rank in trace.items() if len(rank.starts) > 1]
    return complaints + ["it was refused, and ran"] * (verdict == Verdict.REFUSED and bool(trace))


@dataclass(frozen=True, order=True)
class Stay:
    """A rank's time on one CPU, in seconds by the controller's clock."""

    host: str
    cpu: int
    start: float
    end: float
    job: int


def stays_of(job: int, report: Json) -> list[Stay]:
    def time_of(rank: Json, field: str) -> float:
        return datetime.fromisoformat(rank[field]).timestamp()

    return [Stay(rank["host"], cpu, time_of(rank, "start_time"), time_of(rank, "end_time"), job)
            for rank in report["ranks"] if rank.get("start_time") for cpu in ids(rank["cpus"])]


def check_cores(stays: Iterable[Stay]) -> Iterator[str]:
    # A node measures its clock's offset anew on each link.
    clock_error_s = 0.05
    last: dict[tuple[str, int], Stay] = {}
    for stay in sorted(stays):
        before = last.setdefault((stay.host, stay.cpu), stay)
        if before.job != stay.job and stay.start < before.end - clock_error_s:
            yield f"jobs {before.job} and {stay.job} both had CPU {stay.cpu} of {stay.host}"
        last[stay.host, stay.cpu] = max(before, stay, key=lambda each: each.end)
