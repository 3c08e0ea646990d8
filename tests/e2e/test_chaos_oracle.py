"""The oracle of scripts/chaos accepts a real job's result, and rejects each way of spoiling it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import pytest

from chaos.faults import FAULT_SHARES, Fault
from chaos.jobs import Job
from chaos.oracle import Case, Verdict
from chaos.ranks import PLAIN, RankTrace, build_programs, read_trace
from chaos.user import Seen, User
from harness import Json, Site

JOB = Job(0, "plain", ["n1", "n2"], ends="00", lines=100, pause_ms=0)
SAYS_SO = "rankrun: the output of rank 1 on n2 is cut short\n"


@dataclasses.dataclass
class Sample:
    seen: Seen
    trace: dict[str, RankTrace]

    def verdict(self, *faults: Fault, **changes: Any) -> Verdict:
        seen = dataclasses.replace(self.seen, **changes)
        return Case(JOB, seen, self.trace, list(faults)).judge().verdict

    def fault(self, name: str, daemon: str = "n2", pid: int | None = None) -> Fault:
        kind = next(kind for kind in FAULT_SHARES if kind.name == name)
        return Fault(kind, daemon, 0, pid, began=self.seen.ended)

    def loud_loss(self) -> Json:
        """What the user must see if the last line of rank 1 is lost."""
        lines = self.seen.stdout.splitlines(keepends=True)
        return {"stdout": b"".join(line for line in lines if not line.startswith(b"b 99 ")),
                "code": 125, "stderr": self.seen.stderr + SAYS_SO,
                "report": self.report(exit_code=125, lost_output=[{"ranks": "1"}])}

    def report(self, **changes: Any) -> Json:
        return (self.seen.report or {}) | changes


@pytest.fixture(scope="module")
def sample(site: Site) -> Sample:
    folder = site.folder()
    trace = folder / "trace"
    trace.touch()
    cluster = site.shared_cluster(2, topology="core:2 pu:1")
    seen = User(cluster, JOB, build_programs(folder)[PLAIN], trace).run()
    return Sample(seen, read_trace(trace))


def test_the_real_result_is_exact(sample: Sample) -> None:
    assert sample.verdict() == Verdict.EXACT


@pytest.mark.parametrize("spoil", [
    lambda out: out.replace(b"b 50 ", b"b 5\n0 "),
    lambda out: out.replace(b"b 50 ", b"b 51 "),
    lambda out: out + out,
    lambda out: out + b"\n",
    lambda out: out[:-1],
    lambda out: b""], ids=["torn", "changed", "repeated", "added", "unfinished", "missing"])
def test_no_fault_excuses_spoiled_output(sample: Sample, spoil: Callable[[bytes], bytes]) -> None:
    spoiled = spoil(sample.seen.stdout)
    assert sample.verdict(sample.fault("node dead"), stdout=spoiled) == Verdict.WRONG


def test_a_loss_must_be_in_the_code_on_stderr_and_in_the_report(sample: Sample) -> None:
    death, loss = sample.fault("node dead"), sample.loud_loss()
    assert sample.verdict(death, **loss) == Verdict.LOUD
    quieter: list[Json] = [
        {"code": 0, "report": sample.report(lost_output=[{"ranks": "1"}])},
        {"stderr": sample.seen.stderr + SAYS_SO.replace("rank 1", "rank 0")},
        {"report": sample.report(exit_code=125)}, {"report": None}]
    assert [sample.verdict(death, **loss | each) for each in quieter] == [Verdict.WRONG] * 4


def test_only_a_harsh_fault_that_touched_the_job_excuses_a_loss(sample: Sample) -> None:
    loss = sample.loud_loss()
    its_own = sample.fault("shepherd killed", pid=sample.trace["b"].shepherd)
    assert sample.verdict(its_own, **loss) == Verdict.LOUD
    assert sample.verdict(
        sample.fault("link cut"), sample.fault("controller killed for long", "controller"),
        sample.fault("node dead", "n3"), sample.fault("shepherd killed", pid=1),
        sample.fault("node's disk full"),
        dataclasses.replace(its_own, began=0, recovered=sample.seen.began - 1),
        **loss) == Verdict.WRONG


def test_a_refusal_needs_a_fault_and_a_job_that_never_ran(sample: Sample) -> None:
    outage = sample.fault("controller killed", "controller")
    refusal: Json = {"code": 125, "stdout": b"", "stderr": "rankrun: the controller is away\n",
                     "report": {"state": "refused"}}
    never_ran = Sample(sample.seen, {})
    assert never_ran.verdict(outage, **refusal) == Verdict.REFUSED
    assert never_ran.verdict(**refusal) == sample.verdict(outage, **refusal) == Verdict.WRONG


def test_a_rank_must_not_run_twice(sample: Sample) -> None:
    twice = dataclasses.replace(sample.trace["a"], starts=sample.trace["a"].starts * 2)
    assert Sample(sample.seen, sample.trace | {"a": twice}).verdict() == Verdict.WRONG
