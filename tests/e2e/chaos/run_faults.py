"""The faults that can befall a run that has no standing cluster, and how each is caused."""

import contextlib
import os
import random
import signal
import time
from dataclasses import dataclass
from enum import Enum, auto

from harness import Running, descendants
from harness.bare_hosts import BareHosts


class Cost(Enum):
    """What a fault may cost a run."""

    TIME = auto()
    # The attempts on one host.
    ATTEMPTS = auto()
    # The run stops, in order and with 128 + the signal.
    STOP = auto()
    # The run ends at once.
    RUN = auto()


@dataclass(frozen=True)
class RunFault:
    name: str
    # A program's name and first argument, or "link".
    victim: str
    signal: int
    cost: Cost
    needs_hosts: bool = False


SHEPHERD = "rankd-shepherd"
MEMBER = "rankd-proxy join"
LEAD = "rankd-proxy lead"
# Of 100 faults.
RUN_FAULT_SHARES = {
    RunFault("rankrun suspended", "rankrun", signal.SIGTSTP, Cost.TIME): 10,
    RunFault("rankrun stopped dead", "rankrun", signal.SIGSTOP, Cost.TIME): 5,
    RunFault("shepherd suspended", SHEPHERD, signal.SIGSTOP, Cost.TIME): 5,
    RunFault("proxy suspended", MEMBER, signal.SIGSTOP, Cost.TIME, True): 5,
    RunFault("lead suspended", LEAD, signal.SIGSTOP, Cost.TIME, True): 5,
    RunFault("link cut", "link", 0, Cost.TIME, True): 10,
    RunFault("shepherd killed", SHEPHERD, signal.SIGKILL, Cost.ATTEMPTS): 10,
    RunFault("proxy killed", MEMBER, signal.SIGKILL, Cost.ATTEMPTS, True): 10,
    RunFault("rankrun warned", "rankrun", signal.SIGUSR1, Cost.STOP): 10,
    RunFault("rankrun terminated", "rankrun", signal.SIGTERM, Cost.STOP): 10,
    RunFault("rankrun interrupted", "rankrun", signal.SIGINT, Cost.STOP): 5,
    RunFault("rankrun killed", "rankrun", signal.SIGKILL, Cost.RUN): 10,
    RunFault("lead killed", LEAD, signal.SIGKILL, Cost.RUN, True): 5,
}


def cause(fault: RunFault, run: Running, bed: BareHosts, hosts: list[str],
          dice: random.Random) -> None:
    """Returns when a fault that passes has been undone. It touches no other run's processes."""
    length = dice.uniform(0.1, 1.5)
    if fault.victim == "link":
        link = f"ip link set v{dice.choice(hosts)[1:]}"
        bed.shell(f"{link} nomaster; sleep {length}; {link} master br0").expect()
        return
    words = tuple(fault.victim.split())
    pids = [run.pid] if fault.victim == "rankrun" else [
        process.pid for process in descendants(run.pid)
        if (process.name, *process.argv[1:len(words)]) == words]
    if not pids or not run.is_running():
        return
    victim = dice.choice(pids)
    with contextlib.suppress(ProcessLookupError):
        os.kill(victim, fault.signal)
        if fault.cost == Cost.TIME:
            time.sleep(length)
            os.kill(victim, signal.SIGCONT)
