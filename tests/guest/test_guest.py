"""Binding, memory placement and cgroups on a real kernel with 16 CPUs and 2 NUMA nodes.

The guest boots once for the jobs of the script `run`, where core C has CPUs 2C and 2C+1, and NUMA
node N has cores 4N to 4N+3. It boots again for `under_systemd.sh`, with one CPU to a core.
"""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).resolve().parent
RIGS = HERE.parent / "rigs"
BUILD = Path(os.environ.get("RANKD_BUILD", HERE.parents[1] / "build")).resolve()

# Each rank's core and NUMA node. The second job's memory is not where first touch would put it.
LSF_GRANTS = {"lsf-a": [(1, 0), (2, 0), (4, 1), (7, 1)], "lsf-b": [(0, 1), (3, 1), (5, 0), (6, 0)]}


@dataclass(frozen=True)
class Rank:
    cpus: set[int]
    memory_nodes: set[int]

    @property
    def cores(self) -> set[int]:
        return {cpu // 2 for cpu in self.cpus}


def members(mask: int) -> set[int]:
    return {bit for bit in range(mask.bit_length()) if mask >> bit & 1}


@dataclass(frozen=True)
class Guest:
    folder: Path

    def text(self, name: str) -> str:
        return (self.folder / name).read_text()

    def report(self, job: str) -> Any:
        return json.loads(self.text(f"{job}.json"))

    def ranks(self, job: str) -> list[Rank]:
        """What the ranks of a job that succeeded saw for themselves."""
        assert self.text(f"{job}.code") == "0\n", self.text(f"{job}.err")
        rows = sorted(tuple(map(int, line.split()))
                      for line in self.text(f"{job}.out").splitlines())
        assert [row[0] for row in rows] == list(range(len(self.report(job)["ranks"])))
        return [Rank(members(cpus), members(nodes)) for _, cpus, nodes in rows]


def boot(folder: Path, threads: int = 2) -> None:
    subprocess.run([RIGS / "guest-kernel", BUILD / "guest-kernel"], check=True)
    subprocess.run([RIGS / "guest", BUILD / "guest-kernel", folder, str(threads)], check=True)


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Guest:
    folder = tmp_path_factory.mktemp("guest")
    shutil.copy(HERE / "run", folder)
    (folder / "bin").mkdir()
    for name in ("rankrun", "rankctl", "rankd", "rankctld", "rankd-proxy", "rankd-shepherd",
                 "rankd-unwind"):
        subprocess.run(["strip", "-o", folder / "bin" / name, BUILD / "bin" / name], check=True)
    shutil.copy(BUILD / "tests/bin/guest_probe", folder / "bin/probe")
    for job, grants in LSF_GRANTS.items():
        (folder / f"{job}.hosts").write_text(
            "".join(f"localhost {2 * core},{2 * core + 1} {node} 1\n" for core, node in grants))
    boot(folder)
    return Guest(folder)


@pytest.mark.parametrize("pair", ["lsf", "claims", "ledger"])
def test_two_concurrent_jobs_of_four_ranks_have_eight_cores(guest: Guest, pair: str) -> None:
    ranks = guest.ranks(f"{pair}-a") + guest.ranks(f"{pair}-b")
    assert sorted(sorted(rank.cores) for rank in ranks) == [[core] for core in range(8)]


@pytest.mark.parametrize("job", LSF_GRANTS)
def test_ranks_and_their_memory_are_where_lsf_said(guest: Guest, job: str) -> None:
    assert guest.ranks(job) == [Rank({2 * core, 2 * core + 1}, {node})
                                for core, node in LSF_GRANTS[job]]


@pytest.mark.parametrize("job", ["yama-cluster", "yama-standalone"])
def test_stacks_and_exec_work_under_yama(guest: Guest, job: str) -> None:
    sample = json.loads(guest.text(f"{job}.stacks"))
    assert [stack["ranks"] for stack in sample["stacks"]] == ["0-1"]
    assert "flock" in sample["stacks"][0]["frames"][-1]["function"]
    assert guest.text(f"{job}.inside") == "" and "Permission denied" in guest.text(f"{job}.outside")


def test_a_crash_is_caught_under_yama(guest: Guest) -> None:
    assert "kill" in guest.report("yama-crash")["cause"]["crash"]["frames"][-1]["function"]


def test_memory_lands_where_mem_bind_says(guest: Guest) -> None:
    assert [rank.memory_nodes for rank in guest.ranks("local")] == [{0}, {1}]
    assert [rank.memory_nodes for rank in guest.ranks("interleave")] == [{0, 1}]


def test_a_rank_cannot_leave_its_jobs_cpus(guest: Guest) -> None:
    assert [rank.cpus for rank in guest.ranks("escape")] == [{0, 1}]


def test_a_job_may_use_memory_below_its_limit(guest: Guest) -> None:
    assert len(guest.ranks("under-limit")) == 1


@pytest.mark.parametrize("job", ["over-limit", "late-over-limit", "over-share"])
def test_a_kill_at_the_memory_limit_is_reported_as_such(guest: Guest, job: str) -> None:
    assert guest.text(f"{job}.code") == "137\n"
    assert "memory" in guest.text(f"{job}.err")
    assert guest.report(job)["ranks"][0]["out_of_memory"]


def test_a_job_has_its_cores_share_of_memory_and_processes(guest: Guest) -> None:
    assert len(guest.ranks("bystander")) == len(guest.ranks("two-shares")) == 1
    assert "Cannot fork" in guest.text("many-processes.err")
    assert guest.text("inner-jobs.code") == "137\n" and "memory" in guest.text("inner-jobs.err")


def test_a_job_cannot_open_a_gpu_that_appears_later(guest: Guest) -> None:
    assert guest.text("late-gpu.code") == "1\n"


def test_rankd_is_exempt_from_oom_kills_and_its_jobs_are_not(guest: Guest) -> None:
    assert guest.text("oom-scores.out") == "0\n-1000\n"


def test_jobs_keep_their_cpusets_while_the_daemons_restart(guest: Guest) -> None:
    assert guest.text("rankd.log").count("jobs get cgroups under /sys/fs/cgroup/jobs\n") == 2
    old, new = guest.ranks("survivor"), guest.ranks("newcomer")
    assert [len(rank.cores) for rank in old + new] == [2] * 2 + [5] * 5
    assert not old[0].cores & new[0].cores


def test_jobs_keep_their_limits_while_systemd_restarts_and_upgrades_the_daemons(
        tmp_path: Path) -> None:
    subprocess.run(["cmake", "--install", BUILD, "--strip", "--prefix", "/usr/local"], check=True,
                   env=os.environ | {"DESTDIR": str(tmp_path)}, stdout=subprocess.DEVNULL)
    prefix = tmp_path / "usr/local"
    shutil.copy(BUILD / "tests/bin/guest_probe", prefix / "bin/probe")
    for script in "operations/checks.sh", "operations/one_machine.sh", "guest/under_systemd.sh":
        shutil.copy(HERE.parent / script, prefix)
    shutil.copy(RIGS / "systemd", tmp_path)
    (tmp_path / "run").write_text("""#!/bin/sh -e
cp -r /mnt/usr/local /run/prefix
chmod -R a+rX /run/prefix
echo '+cpuset +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
exec /mnt/systemd /run/prefix bash /usr/local/under_systemd.sh
""")
    (tmp_path / "run").chmod(0o755)
    boot(tmp_path, threads=1)
