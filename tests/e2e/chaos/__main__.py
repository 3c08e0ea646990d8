"""Runs jobs through random faults on test hosts, and checks every line and code."""

import argparse
import contextlib
import os
import random
import signal
import sys
import tempfile
from pathlib import Path

from harness import Site, product
from harness.bare_hosts import BareHosts
from harness.machine import has_root, isolate

from .campaign import Campaign
from .run_campaign import make_runs, run_campaign
from .testbed import StandbyTestbed, Testbed

# What CTest takes for a skip.
EXIT_SKIPPED = 77


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    for name, default, text in [
            ("--jobs", 500, "how many jobs to run"), ("--faults", 50, "how many faults to cause"),
            ("--seed", 1, "what chooses the jobs and the faults"),
            ("--rate", 5, "the most jobs to start in a second, on average"),
            ("--nodes", 6, "how many compute nodes there are"),
            ("--silence-limit", 6, "the controller's, in seconds")]:
        parser.add_argument(name, type=int, default=default, metavar="N", help=text)
    parser.add_argument("--mode", choices=["cluster", "standalone", "own-daemons"],
                        default="cluster",
                        help="without a cluster, each job is a sweep, a retried job or a job that "
                             "is sent signals, and has at most one fault")
    parser.add_argument("--standby", action="store_true",
                        help="have two controllers and PostgreSQL, and cause only their faults")
    parser.add_argument("--evidence", type=Path, default=tempfile.gettempdir(), metavar="DIR",
                        help="where a run with wrong results leaves a folder")
    arguments = parser.parse_args()
    if min(arguments.jobs, arguments.rate, arguments.silence_limit) < 1 or arguments.faults < 0:
        parser.error("--jobs, --rate and --silence-limit must be at least 1, and --faults 0")
    if arguments.standby and arguments.mode != "cluster":
        parser.error("--standby is for --mode cluster")
    if not 3 <= arguments.nodes <= 248:
        parser.error("--nodes must be from 3 to 248")
    if not product("rankrun").exists():
        parser.error(f"{product('rankrun')} is missing; build it, or set RANKD_BUILD")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if not has_root():
        print("chaos: needs root, to make hosts in network namespaces", file=sys.stderr)
        return 1 if os.environ.get("CI") == "true" else EXIT_SKIPPED
    evidence = arguments.evidence.resolve() / f"chaos-{arguments.seed}-{os.getpid()}"
    isolate()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        site = Site()
        stack.callback(site.close)
        os.chdir(site.folder())
        if arguments.mode != "cluster":
            hosts = stack.enter_context(BareHosts(site.folder(), arguments.nodes))
            runs = make_runs(site, hosts, arguments.mode == "own-daemons", arguments.jobs,
                             arguments.faults, random.Random(arguments.seed))
            return 0 if run_campaign(hosts, runs, evidence) else 1
        # The store and the spools grow with every job.
        kind = StandbyTestbed if arguments.standby else Testbed
        bed = kind(site.folder(), arguments.nodes, arguments.silence_limit,
                   disk_mib=32 + arguments.jobs // 30)
        stack.callback(bed.unmount_disks)
        # Whatever state the faults have left the daemons in, this ends them.
        stack.callback(site.end_test, passed=False)
        site.start(bed)
        campaign = Campaign(site, bed, arguments.seed, evidence)
        all_right = campaign.run(arguments.jobs, arguments.faults, arguments.rate)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
