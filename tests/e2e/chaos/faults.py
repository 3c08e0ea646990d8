"""The kinds of fault, how each is done and undone, and the record of when each was in force.

A gentle fault is within the limits of docs/reference/reliability.md, and may cost a job only time.
A harsh one may make the jobs that it touches fail.
"""

import contextlib
import math
import os
import random
import signal
import threading
import time
from dataclasses import dataclass
from enum import Enum, auto

from harness import wait_until
from harness.cluster import CONTROLLER

from .testbed import HEAD, StandbyTestbed, Testbed

NODE = "node"
SHEPHERD = "shepherd"


class Act(Enum):
    KILL = auto()
    TERMINATE = auto()
    SUSPEND = auto()
    CUT_LINK = auto()
    CUT_FROM_NODES = auto()
    CUT_POWER = auto()
    FILL_DISK = auto()
    KILL_STANDBY = auto()
    CRASH_DATABASE = auto()


@dataclass(frozen=True)
class FaultKind:
    name: str
    victim: str
    act: Act
    # The least and the most that it lasts, in silence limits.
    length: tuple[float, float]
    harsh: bool = False


SHORT = (0.0, 0.33)
LONG = (1.1, 1.4)
ANY = (0.2, 1.3)
# Of 100 faults.
FAULT_SHARES = {
    FaultKind("controller killed", CONTROLLER, Act.KILL, SHORT): 9,
    FaultKind("controller restarted", CONTROLLER, Act.TERMINATE, SHORT): 2,
    FaultKind("controller killed for long", CONTROLLER, Act.KILL, LONG): 1,
    FaultKind("controller suspended", CONTROLLER, Act.SUSPEND, ANY): 3,
    FaultKind("controller's disk full", CONTROLLER, Act.FILL_DISK, ANY): 3,
    FaultKind("login node's rankd killed", HEAD, Act.KILL, SHORT): 6,
    FaultKind("login node's rankd suspended", HEAD, Act.SUSPEND, SHORT): 3,
    FaultKind("login node's rankd killed for long", HEAD, Act.KILL, LONG, harsh=True): 1,
    FaultKind("rankd killed", NODE, Act.KILL, SHORT): 12,
    FaultKind("rankd restarted", NODE, Act.TERMINATE, SHORT): 3,
    FaultKind("rankd suspended", NODE, Act.SUSPEND, SHORT): 6,
    FaultKind("rankd suspended for long", NODE, Act.SUSPEND, LONG, harsh=True): 3,
    FaultKind("link cut", NODE, Act.CUT_LINK, SHORT): 11,
    FaultKind("link cut for long", NODE, Act.CUT_LINK, LONG, harsh=True): 6,
    FaultKind("node dead", NODE, Act.CUT_POWER, ANY, harsh=True): 8,
    FaultKind("node's disk full", NODE, Act.FILL_DISK, SHORT, harsh=True): 5,
    FaultKind("shepherd suspended", SHEPHERD, Act.SUSPEND, SHORT): 3,
    FaultKind("shepherd killed", SHEPHERD, Act.KILL, (0, 0), harsh=True): 15,
}
# With a standby. None is harsh, so every job that is taken must have its exact result. The first
# four last from when the standby has served a job.
STANDBY_FAULT_SHARES = {
    FaultKind("serving controller killed", CONTROLLER, Act.KILL, SHORT): 20,
    FaultKind("serving controller suspended", CONTROLLER, Act.SUSPEND, SHORT): 20,
    FaultKind("serving controller cut off", CONTROLLER, Act.CUT_LINK, SHORT): 20,
    FaultKind("serving controller cut off from the nodes", CONTROLLER, Act.CUT_FROM_NODES,
              SHORT): 15,
    FaultKind("standby killed", CONTROLLER, Act.KILL_STANDBY, SHORT): 5,
    FaultKind("database crashed", CONTROLLER, Act.CRASH_DATABASE, ANY): 20,
}


def fault_shares(bed: Testbed) -> dict[FaultKind, int]:
    return STANDBY_FAULT_SHARES if isinstance(bed, StandbyTestbed) else FAULT_SHARES


@dataclass
class Fault:
    """Times are on the monotonic clock, and infinite until they have come."""

    kind: FaultKind
    # The name of a daemon. For a shepherd, its node and `pid` are filled in when one is chosen.
    daemon: str
    seconds: float
    pid: int | None = None
    began: float = math.inf
    # When a gentle outage passes the documented limit, as it may if we are slow to end it.
    too_long: float = math.inf
    undone: float = math.inf
    # When its daemon was seen to work again.
    recovered: float = math.inf
    # When the standby had run a new job.
    taken_over: float = math.inf

    def overran(self) -> bool:
        return min(self.undone, time.monotonic()) > self.too_long

    def is_harsh(self) -> bool:
        return self.kind.harsh or self.overran()

    def overlaps(self, start: float, end: float) -> bool:
        return self.began <= end and start <= self.recovered


def make_fault(kind: FaultKind, bed: Testbed, dice: random.Random) -> Fault:
    daemon = dice.choice(bed.node_names) if kind.victim == NODE else kind.victim
    return Fault(kind, daemon, dice.uniform(*kind.length) * bed.silence_limit_s)


class Injector:
    """Any thread may call it. Faults overlap, but a daemon has only one at a time."""

    def __init__(self, bed: Testbed, dice: random.Random) -> None:
        self._bed = bed
        self._dice = dice
        self._turns = {daemon: threading.Lock() for daemon in bed.daemons}
        self.history: list[Fault] = []

    def inject(self, fault: Fault) -> None:
        """Returns when the cluster has recovered, and fails if it does not."""
        if fault.kind.victim == SHEPHERD:
            self._hit_shepherd(fault)
            return
        with self._turns[fault.daemon]:
            assert self._bed.is_running(fault.daemon), f"{fault.daemon} has ended by itself"
            self._begin(fault)
            if fault.daemon != CONTROLLER and not fault.kind.harsh:
                fault.too_long = fault.began + self._bed.silence_limit_s * 2 / 3
            if isinstance(self._bed, StandbyTestbed):
                _hit_head_node(self._bed, fault)
            else:
                self._do_and_undo(fault)
            fault.undone = time.monotonic()
            wait_until(lambda: self._bed.works(fault.daemon),
                       f"{fault.daemon} to recover from: {fault.kind.name}", 120)
            fault.recovered = time.monotonic()

    def _begin(self, fault: Fault) -> None:
        fault.began = time.monotonic()
        self.history.append(fault)

    def _do_and_undo(self, fault: Fault) -> None:
        bed, daemon = self._bed, fault.daemon
        match fault.kind.act:
            case Act.KILL | Act.TERMINATE:
                bed.kill(daemon,
                         number=signal.SIGKILL if fault.kind.act == Act.KILL else signal.SIGTERM)
                time.sleep(fault.seconds)
                bed.restart_daemon(daemon)
            case Act.SUSPEND:
                _suspend(bed.pid(daemon), fault.seconds)
            case Act.CUT_LINK:
                bed.cut(daemon)
                time.sleep(fault.seconds)
                bed.mend(daemon)
            case Act.CUT_POWER:
                bed.cut(daemon)
                bed.kill_host(daemon)
                time.sleep(fault.seconds)
                bed.mend(daemon)
                bed.restart_daemon(daemon)
            case Act.FILL_DISK:
                bed.keep_disk_full(daemon, fault.seconds)

    def _hit_shepherd(self, fault: Fault) -> None:
        """If no job runs for a while, as after the last, the fault is left out of the history."""
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            if shepherds := self._bed.busy_shepherds():
                fault.daemon, shepherd = self._dice.choice(shepherds)
                fault.pid = shepherd.pid
                self._begin(fault)
                with contextlib.suppress(ProcessLookupError):
                    if fault.kind.act == Act.KILL:
                        os.kill(shepherd.pid, signal.SIGKILL)
                    else:
                        _suspend(shepherd.pid, fault.seconds)
                fault.undone = fault.recovered = time.monotonic()
                return
            time.sleep(0.1)


def _hit_head_node(bed: StandbyTestbed, fault: Fault) -> None:
    def await_takeover() -> None:
        wait_until(bed.runs_a_new_job, "the standby to run a job")
        fault.taken_over = time.monotonic()
        time.sleep(fault.seconds)

    serving, standby = bed.roles()
    fault.began = time.monotonic()
    match fault.kind.act:
        case Act.KILL:
            bed.kill(serving)
            await_takeover()
            bed.start_daemon(serving)
        case Act.SUSPEND:
            os.kill(bed.pid(serving), signal.SIGSTOP)
            await_takeover()
            os.kill(bed.pid(serving), signal.SIGCONT)
        case Act.CUT_LINK:
            bed.cut(bed.hosts[serving])
            await_takeover()
            bed.mend(bed.hosts[serving])
        case Act.CUT_FROM_NODES:
            bed.set_routes_to_nodes(serving, work=False)
            await_takeover()
            bed.set_routes_to_nodes(serving, work=True)
        case Act.KILL_STANDBY:
            bed.kill(standby)
            time.sleep(fault.seconds)
            bed.start_daemon(standby)
        case Act.CRASH_DATABASE:
            bed.database.crash()
            assert not bed.runs_a_new_job(), "a job was taken while the database was down"
            time.sleep(fault.seconds)
            bed.database.start()
    bed.roles()


def _suspend(pid: int, seconds: float) -> None:
    os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.kill(pid, signal.SIGCONT)
