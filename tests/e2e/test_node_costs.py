"""What a job costs its node does not outlast the job, and is not paid again for each."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, Gate, PersonalCluster, Site, wait_until
from harness.sanitizers import SANITIZER

MIB = 1 << 20


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(2, topology="package:1 core:2 pu:1")


def resident_bytes(pid: int) -> int:
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def test_daemons_give_back_the_buffers_of_a_stream(cluster: PersonalCluster) -> None:
    pids = [cluster.pid(node) for node in cluster.node_names]
    cluster.run("-ppn", 1, "echo").expect()
    before = list(map(resident_bytes, pids))
    job = cluster.run("-ppn", 2, "head", "-c", 16 * MIB, "/dev/zero").expect()
    assert job.out.count(0) == 64 * MIB
    if SANITIZER:
        pytest.skip(f"{SANITIZER} has its own allocator, which keeps what is freed")
    wait_until(lambda: all(resident_bytes(pid) < old + 4 * MIB for pid, old in zip(pids, before)),
               lambda: f"{list(map(resident_bytes, pids))} to come back to {before}")


def test_a_job_gets_the_topology_that_its_node_discovered(cluster: PersonalCluster) -> None:
    shown = ("--host", "n1", "-n", 1, "sh", "-c",
             f'{BUILD}/tests/e2e/pmix_client && cat "$PMIX_SERVER_TMPDIR/hwloc.sm"')
    saved = cluster.state_dir("n1") / "machine.xml"
    assert saved.stat().st_mode & 0o777 == 0o644
    saved.write_text(saved.read_text().replace('value="Linux"', 'value="MarkedForTest"'))
    # The first job goes to a shepherd that was started before the change.
    cluster.run(*shown).expect()
    assert b"MarkedForTest" in cluster.run(*shown).expect().out

    saved.write_text("<topology")
    cluster.run(*shown).expect()
    assert b"Linux" in cluster.run(*shown).expect().out


def test_a_cleaner_that_hangs_does_not_keep_the_cores(cluster: PersonalCluster, gate: Gate,
                                                      folder: Path) -> None:
    programs = Path(shutil.copytree(BUILD / "bin", folder / "bin"))
    cluster.kill(*cluster.daemons, number=signal.SIGTERM)
    cluster.spawn(programs / "rankctl", "up", "--dir", cluster.dir).finish().expect()
    job = cluster.start("--host", "n1:2", "-n", 2, gate)
    gate.wait_for(2)
    real = (programs / "rankd-shepherd").rename(folder / "rankd-shepherd")
    (programs / "rankd-shepherd").write_text(
        f'#!/bin/sh\n[ "$1" = clean ] || exec {real} "$@"\n'
        f'{real} "$@"\ntouch {folder}/suspended\nkill -STOP $$\n')
    (programs / "rankd-shepherd").chmod(0o755)
    os.kill(cluster.shepherds("n1")[0].pid, signal.SIGKILL)
    assert job.finish().expect(125).column("outcome") == ["lost"] * 2
    assert (folder / "suspended").exists()
    cluster.run("--host", "n1:2", "-n", 2, "true").expect()


def test_jobs_in_quick_succession_share_shepherds(cluster: PersonalCluster) -> None:
    job = cluster.run("--array", "1-60", "--host", "n1", "sh", "-c", "echo $PPID").expect()
    assert len(job.lines) == 60 and len(set(job.lines)) < 30
    wait_until(lambda: len(cluster.spares("n1")) == 1, "one spare shepherd to be left")


def test_a_job_inherits_nothing_from_its_shepherds_last(cluster: PersonalCluster) -> None:
    rankrun = f"{BUILD}/bin/rankrun --host n1 -n 1"
    shell = cluster.shell(f"""for turn in $(seq 20); do
        (umask 077; MARK=$turn {rankrun} sh -c 'touch "$PMIX_SERVER_TMPDIR/left"; exit 3')
        echo code $?
        (umask 022; {rankrun} sh -c 'echo $(umask) ${{MARK-none}} $(ls "$PMIX_SERVER_TMPDIR")')
        echo code $?
    done""").expect()
    assert shell.stdout.splitlines() == ["code 3", "0022 none", "code 0"] * 20


def test_a_restarted_daemon_pairs_no_job_with_an_earlier_result(cluster: PersonalCluster) -> None:
    sweep = cluster.start("--array", "1-400", "--host", "n1", "sh", "-c",
                          "echo $RANKD_ITEM; exit $((RANKD_ITEM % 100))")
    for lines in (50, 150, 250):
        sweep.wait_for_stdout("\n", lines)
        cluster.kill("n1")
        cluster.up()
    finished = sweep.finish().expect(1)
    assert set(finished.lines) == set(map(str, range(1, 401)))
    codes = [task["exit_code"] for task in finished.report["tasks"]]
    assert codes == [item % 100 for item in range(1, 401)]
