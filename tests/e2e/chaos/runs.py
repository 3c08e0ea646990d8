"""The kinds of run for a campaign with no standing cluster. Each judges its own result, by the
notes that its ranks leave in a file."""

import random
import signal
import subprocess
import time
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from harness import Finished, Running, script, wait_until
from harness.bare_hosts import BareHosts

from .run_faults import Cost, RunFault, cause


class Run(ABC):
    """One rankrun, in a folder of its own. Its checks are assertions."""

    # The faults that it is given, by what they may cost.
    COSTS = frozenset(Cost)

    def __init__(self, bed: BareHosts, folder: Path, hosts: list[str], fault: RunFault | None,
                 seed: int) -> None:
        self.folder = folder
        self.fault = fault
        self._bed = bed
        self._hosts = hosts
        self._dice = random.Random(seed)
        self._cost = fault.cost if fault else Cost.TIME
        self._notes = folder / "notes"
        self._notes.touch()

    @abstractmethod
    def perform(self) -> None:
        pass

    def _start(self, *words: str | int | Path, stdin: int | None = None) -> Running:
        slots = ",".join(f"{host}:2" for host in self._hosts)
        where = ("--rsh", "rsh", "--host", slots, "--map-by", "node") if self._hosts else ()
        return self._bed.start(*where, "--if-busy", "share", "--grace", 2, "-wdir", self.folder,
                               *words, stdin=stdin)

    def _noted(self, event: str) -> Counter[str]:
        lines = (line.split() for line in self._notes.read_text().splitlines())
        return Counter(words[1] for words in lines if words[:1] == [event])

    def _await(self, run: Running, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: condition() or not run.is_running(), lambda: f"{what} in {run!r}")

    def _disturb(self, run: Running, starts: int) -> None:
        self._await(run, lambda: self._noted("start").total() >= starts, "the ranks to start")
        if self.fault:
            time.sleep(self._dice.uniform(0, 0.3))
            cause(self.fault, run, self._bed, self._hosts, self._dice)


class Sweep(Run):
    """A journalled sweep whose tasks save their state and exit with 0 on a signal. Every fifth
    fails at its first attempt. A sweep that does not succeed is resumed."""

    ITEMS = [str(item) for item in range(12)]
    TASK = """trap 'exit 0' USR1 TERM INT
        echo start $RANKD_ITEM >>notes
        sleep 0.15 || exit 0
        [ $((RANKD_ITEM % 5))$RANKD_ATTEMPT != 00 ] || exit 3
        trap '' USR1 TERM INT
        echo line $RANKD_ITEM
        echo finish $RANKD_ITEM >>notes"""

    def perform(self) -> None:
        command = ("--array", f"0-{self.ITEMS[-1]}", "--max-parallel", 3, "--retries", 1,
                   "--journal", self.folder / "done", script(self.folder / "task", self.TASK))
        run = self._start(*command)
        self._disturb(run, self._dice.randint(1, 6))
        first = run.finish()
        codes = {Cost.TIME: {0}, Cost.ATTEMPTS: {0}, Cost.RUN: {0, 125, -signal.SIGKILL},
                 Cost.STOP: {0, 128 + (self.fault.signal if self.fault else 0)}}
        assert first.code in codes[self._cost], first
        vouched = self._check_report(first) if first.code >= 0 else []
        starts = self._noted("start")
        second = self._start(*command).finish().expect()
        assert sorted(self._noted("finish")) == sorted(self.ITEMS), (first, second)
        assert all(self._noted("start")[item] == starts[item] for item in vouched), (first, second)
        assert set(first.lines + second.lines) == {f"line {item}" for item in self.ITEMS}
        if self._cost == Cost.TIME:
            assert self._noted("finish") == Counter(self.ITEMS), first

    def _check_report(self, done: Finished) -> list[str]:
        """Gives the items that it says have succeeded."""
        vouched = [task["item"] for task in done.report.get("tasks", [])
                   if task["state"] == "succeeded"]
        assert done.code != 0 or vouched == self.ITEMS, done
        assert all(self._noted("finish")[item] and f"line {item}" in done.lines
                   for item in vouched), done
        return vouched


class RetriedJob(Run):
    """Rank 0 sums up piped input, and its first attempt fails halfway through."""

    RANK = """echo start $RANKD_RANK >>notes
        sleep 0.3
        [ $RANKD_RANK = 0 ] || exit 0
        [ $RANKD_ATTEMPT != 0 ] || { head -c 30000 >/dev/null; kill -KILL $$; }
        exec /usr/bin/python3 -Sc 'import zlib; print(zlib.adler32(open(0, "rb").read()))'"""

    def perform(self) -> None:
        # It fits in a pipe.
        data = self._dice.randbytes(60_000)
        run = self._start("-n", 2, "--retries", 2, script(self.folder / "rank", self.RANK),
                          stdin=subprocess.PIPE)
        assert run.process.stdin
        with run.process.stdin as pipe:
            pipe.write(data)
        self._disturb(run, 1)
        done = run.finish()
        assert done.code == 0 or self._cost in (Cost.STOP, Cost.RUN), done
        if done.code == 0:
            assert done.stdout.split()[-1] == str(zlib.adler32(data)), done


class SignalledJob(Run):
    """Each rank notes every SIGUSR1, which must come exactly once, and ends on SIGUSR2."""

    COSTS = frozenset({Cost.TIME})
    RANK = """import os, signal
def note(event):
    with open("notes", "a") as notes:
        print(event, os.environ["RANKD_RANK"], file=notes)
wanted = {signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
note("start")
while signal.sigwait(wanted) == signal.SIGUSR1:
    note("signal")
"""

    def perform(self) -> None:
        run = self._start("-n", 2, "/usr/bin/python3", "-Sc", self.RANK)
        self._await(run, lambda: len(self._noted("start")) == 2, "the ranks to start")
        for count in range(1, 4):
            # The signal is sent as the fault begins.
            run.signal(signal.SIGUSR1)
            if self.fault and count == 2:
                cause(self.fault, run, self._bed, self._hosts, self._dice)
            self._await(run, lambda: self._noted("signal").total() >= 2 * count, "the signal")
        run.signal(signal.SIGUSR2)
        done = run.finish().expect()
        assert self._noted("signal") == {"0": 3, "1": 3}, done


# Of 100 runs.
RUN_SHARES: dict[type[Run], int] = {Sweep: 60, RetriedJob: 25, SignalledJob: 15}
