"""rankd neither grows nor leaks over many jobs, and rests when there are none.

$RANKD_SOAK_JOBS is their number. The CTest label "soak" runs 10,000.
"""

import os
import time
from pathlib import Path

import pytest

from harness import Site, read_process, wait_until
from harness.sanitizers import SANITIZER

JOBS = int(os.environ.get("RANKD_SOAK_JOBS", "400"))
STREAMS = 4
IDLE_SECONDS = 15 if JOBS < 10_000 else 60


def resident_kib(pid: int) -> int:
    process = read_process(pid)
    assert process
    return int(process.status("VmRSS").split()[0])


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


@pytest.mark.skipif(SANITIZER is not None, reason="it would measure the sanitizer")
def test_rankd_stays_small_and_quiet(site: Site) -> None:
    cluster = site.cluster(1, topology=f"package:1 core:{STREAMS} pu:1")
    pid = cluster.pid("n1")

    def run_jobs(count: int) -> None:
        loop = f"for _ in $(seq {count // STREAMS}); do rankrun -n 1 echo done || exit; done"
        streams = [cluster.spawn("sh", "-c", loop) for _ in range(STREAMS)]
        assert sum(len(stream.finish(60 + count).expect().lines) for stream in streams) == count
        site.wait_until_clean()
        wait_until(lambda: len(cluster.own_pids()) == 3, "the spare shepherd")

    def descriptors() -> int:
        return len(os.listdir(f"/proc/{pid}/fd"))

    # The first jobs bring the program's own pages in.
    run_jobs(5 * STREAMS)
    first_kib, first_descriptors = resident_kib(pid), descriptors()
    run_jobs(JOBS)
    wait_until(lambda: descriptors() <= first_descriptors,
               lambda: f"{descriptors()} descriptors to become {first_descriptors}", 10)
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(pid) - before) / IDLE_SECONDS
    last_kib = resident_kib(pid)
    print(f"{JOBS} jobs: {first_kib} to {last_kib} KiB, {first_descriptors} to {descriptors()} "
          f"descriptors; idle, {share:.4%} of a core")
    assert last_kib - first_kib < 2 << 10
    assert last_kib < 30 << 10
    assert share < 0.001
