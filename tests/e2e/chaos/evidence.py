"""The folder that explains a run's wrong results. A run that has none leaves nothing."""

import json
import shutil
import time
from pathlib import Path

from .faults import Fault
from .oracle import Case, Judgement
from .testbed import Testbed


def _clock(moment: float) -> str:
    """A monotonic time as the daemons' logs would show it."""
    if moment == float("inf"):
        return "never"
    now = time.time() - time.monotonic() + moment
    return f"{time.strftime('%T', time.gmtime(now))}.{int(now % 1 * 1000):03}"


def _describe(fault: Fault) -> str:
    victim = f"{fault.daemon}, pid {fault.pid}" if fault.pid else fault.daemon
    return (f"{_clock(fault.began)} {fault.kind.name} ({victim}); undone {_clock(fault.undone)}, "
            f"recovered {_clock(fault.recovered)}")


def keep_case(folder: Path, case: Case, judgement: Judgement) -> None:
    seen = case.seen
    folder /= f"job-{case.job.number}"
    folder.mkdir(parents=True)
    (folder / "case").write_text("\n".join([
        *judgement.complaints, "", str(case.job), *seen.commands,
        f"from {_clock(seen.began)} to {_clock(seen.ended)}, with code {seen.code}", "",
        *map(_describe, case.faults), "", *(f"{label}: {rank}" for label, rank in
                                            sorted(case.trace.items())), "", seen.hang or ""]))
    (folder / "stdout").write_bytes(seen.stdout)
    (folder / "stderr").write_text(seen.stderr)
    (folder / "report.json").write_text(json.dumps(seen.report, indent=1))


def keep_run(folder: Path, bed: Testbed, history: list[Fault], complaints: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "complaints").write_text("".join(f"{line}\n" for line in complaints))
    (folder / "faults").write_text("".join(f"{_describe(fault)}\n" for fault in history))
    for daemon in bed.daemons:
        shutil.copy(bed.file(daemon, "log"), folder / f"{daemon}.log")
