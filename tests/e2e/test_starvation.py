"""A rank whose threads lack CPUs gets free cores, or its user hears which option would help."""

import os
from pathlib import Path

import pytest

from harness import Gate, Launcher, Running, Site, ids, wait_until
from harness.stacks import compile_program

# Two threads spin until the file "stop" is there, and then each prints its number of CPUs.
BUSY = """#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static void* spin(void* is_second) {
  cpu_set_t mask;
  while (access("stop", F_OK) != 0) {
    for (const clock_t end = clock() + 20000; clock() < end;) {}
    if (is_second && PAUSE_US > 0) usleep(PAUSE_US);
  }
  sched_getaffinity(0, sizeof(mask), &mask);
  printf("%d\\n", CPU_COUNT(&mask));
  return 0;
}
int main() {
  pthread_t other;
  pthread_create(&other, 0, spin, &other);
  spin(0);
  pthread_join(other, 0);
}
"""
HINT = "--cpus-per-rank 2 would give each of them a core"


@pytest.fixture
def two_cores(standalone: Launcher) -> tuple[str, ...]:
    """A command prefix that leaves one CPU of each of two cores."""
    plan = standalone.run("--dry-run", "-n", 2, "true").expect()
    if plan.column("bound") != [True, True]:
        pytest.skip("needs two cores")
    return "taskset", "-c", ",".join(str(min(ids(cpus))) for cpus in plan.column("cpus"))


@pytest.fixture
def busy() -> Path:
    return compile_program("busy.c", BUSY, "-pthread", "-DPAUSE_US=0")


def stop_after(job: Running, words: str) -> list[str]:
    job.wait_for_stderr(words)
    Path("stop").touch()
    done = job.finish().expect()
    assert done.stderr.count("threads busy") == 1
    return done.lines


def test_a_default_binding_widens_onto_a_free_core_and_holds_it(
        standalone: Launcher, two_cores: tuple[str, ...], busy: Path) -> None:
    job = standalone.start("-n", 1, "sh", "-c", f"{busy}; true", prefix=two_cores)
    job.wait_for_stderr("rank 0 on")
    other = standalone.run("-n", 1, "--if-busy", "fail", "true", prefix=two_cores)
    assert f"rankrun with pid {job.pid}" in other.expect(125).stderr
    assert stop_after(job, "keeps 2 threads busy on 1 CPU, so") == ["2", "2"]
    assert ids(job.finish().column("cpus")[0]) == ids(two_cores[-1])


def test_threads_that_are_ready_only_part_of_the_time_count(standalone: Launcher,
                                                            two_cores: tuple[str, ...]) -> None:
    # As at a barrier, the second thread sleeps about half of the time.
    fitful = compile_program("fitful.c", BUSY, "-pthread", "-DPAUSE_US=20000")
    job = standalone.start("-n", 1, fitful, prefix=two_cores)
    assert stop_after(job, "so the ranks there get free cores") == ["2", "2"]


def test_it_takes_a_core_only_once_another_job_has_left_it(
        standalone: Launcher, two_cores: tuple[str, ...], busy: Path, gate: Gate) -> None:
    holder = standalone.start("-n", 1, gate, prefix=two_cores)
    gate.wait_for(1)
    job = standalone.start("-n", 1, "sh", "-c", f"echo $$ >pid; exec {busy}", prefix=two_cores)
    job.wait_for_stderr(HINT)
    pid = int(Path("pid").read_text())
    assert len(os.sched_getaffinity(pid)) == 1
    gate.open()
    holder.finish().expect()
    wait_until(lambda: len(os.sched_getaffinity(pid)) == 2, "the second core")
    stop_after(job, HINT)


@pytest.mark.parametrize("options", [["--bind-to", "core"], ["--array", "1"]],
                         ids=["asked", "sweep"])
def test_chosen_and_rationed_cores_never_change(standalone: Launcher, two_cores: tuple[str, ...],
                                                busy: Path, options: list[str]) -> None:
    assert stop_after(standalone.start("-n", 1, *options, busy, prefix=two_cores), HINT) == ["1",
                                                                                             "1"]


def test_a_standing_cluster_rations_its_cores(site: Site, busy: Path) -> None:
    job = site.cluster(1).start("-n", 1, "--use-hwthread-cpus", busy)
    assert stop_after(job, HINT) == ["1", "1"]
