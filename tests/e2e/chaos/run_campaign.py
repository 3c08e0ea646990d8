"""A campaign with no standing cluster: each run is standalone or starts daemons of its own, and has
at most one fault."""

import random
import shutil
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Site
from harness.bare_hosts import BareHosts

from .campaign import deal
from .run_faults import RUN_FAULT_SHARES, RunFault
from .runs import RUN_SHARES, Run

MOST_RUNS_AT_ONCE = 4


def make_runs(site: Site, bed: BareHosts, uses_hosts: bool, run_count: int, fault_count: int,
              dice: random.Random) -> list[Run]:
    shares = {fault: share for fault, share in RUN_FAULT_SHARES.items()
              if uses_hosts or not fault.needs_hosts}
    faults: list[RunFault | None] = [*deal(shares, min(fault_count, run_count), dice)]
    runs = []
    for fault in faults + [None] * (run_count - len(faults)):
        kinds = {kind: share for kind, share in RUN_SHARES.items()
                 if fault is None or fault.cost in kind.COSTS}
        [kind] = dice.choices(list(kinds), list(kinds.values()))
        hosts = dice.sample(bed.names, 2) if uses_hosts else []
        runs.append(kind(bed, site.folder(), hosts, fault, dice.getrandbits(32)))
    return runs


def run_campaign(bed: BareHosts, runs: list[Run], evidence: Path) -> bool:
    """Prints a summary, and says whether all was right."""
    def is_right(number: int) -> bool:
        run = runs[number]
        try:
            run.perform()
        except AssertionError:
            print(f"run {number} ({type(run).__name__}, {run.fault}):\n{traceback.format_exc()}")
            shutil.copytree(run.folder, evidence / f"run-{number}")
            return False
        return True

    began = time.monotonic()
    with ThreadPoolExecutor(MOST_RUNS_AT_ONCE) as pool:
        wrong = list(pool.map(is_right, range(len(runs)))).count(False)
    # What a killed process has left is for the next run on its host to remove.
    bed.run("--rsh", "rsh", "--host", ",".join(["head", *bed.names]), "true").expect()
    for name, count in sorted(Counter(type(run).__name__ for run in runs).items()):
        print(f"{count:6} {name}")
    for name, count in sorted(Counter(run.fault.name for run in runs if run.fault).items()):
        print(f"{count:6} {name}")
    print(f"\n{wrong} of {len(runs)} runs were wrong, in {time.monotonic() - began:.0f} seconds")
    if wrong:
        print(f"The evidence is in {evidence}")
    return wrong == 0
