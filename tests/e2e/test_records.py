"""The controller's log of who did what, the accounting file, and `rankctl usage`."""

import contextlib
import csv
import json
import re
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from harness import SOURCE, Gate, Json, PersonalCluster, Site, is_alive, need_root, wait_until
from harness.api import Api, spec
from harness.cluster import CONTROLLER
from harness.users import User


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    cluster = site.cluster(2, topology="core:2 pu:2")
    cluster.restart(CONTROLLER, accounting_file=Path("accounting.jsonl").absolute())
    return cluster


def accounts(count: int, pattern: str = "accounting.jsonl") -> list[Json]:
    def lines() -> list[str]:
        return [line for path in sorted(Path().glob(pattern))
                for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]

    wait_until(lambda: len(lines()) >= count, lambda: f"{count} lines, not {lines()}")
    return [json.loads(line) for line in lines()]


def usage(cluster: PersonalCluster, *options: str) -> list[Json]:
    sums: list[Json] = json.loads(cluster.ctl("usage", "--json", *options).expect().out)["usage"]
    return sums


def test_the_log_says_who_did_what(site: Site, programs: Path, folder: Path, gate: Gate) -> None:
    hosts = site.hosts(1)
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    alice.run("rankrun", "-n", 1, "sh", "-c", "kill -SEGV $$", "password").expect(139)
    alice.run("rankrun", "-n", 1, "no\nsuch").expect(127)
    job = alice.run("rankrun", "--detach", "-n", 1, gate).expect().stdout.strip()
    gate.wait_for(1)
    bob.run("rankctl", "cancel", job).expect(125)
    for command in (["drain", "n1"], ["backup", "/tmp/never"], ["certs", "--send", "/etc/passwd"],
                    ["erase-environments"]):
        assert "only root" in bob.run("rankctl", *command).expect(125).stderr
    alice.run("rankctl", "signal", job, "CONT").expect()
    hosts.ctl("cancel", job).expect()
    hosts.ctl("wait", job).expect(143)
    hosts.ctl("drain", "n1", "--reason", "bad\nDIMM").expect()
    hosts.ctl("resume", "n1").expect()
    said = [line.split(" info: ")[-1] for line in hosts.log().splitlines()]
    by_alice, by_bob = "alice (uid 61001) on head", "bob (uid 61002) on head"
    for line in [
            f"job 1 was submitted by {by_alice}: sh",
            "job 1 of alice ended with exit code 139 (failed: rank 0 on n1 signaled SIGSEGV): sh",
            rf"job 2 was submitted by {by_alice}: no\nsuch",
            f'refused the request "cancel job" of {by_bob}: job 3 belongs to alice',
            f"{by_alice} sent SIGCONT to job 3",
            "root (uid 0) on head cancelled job 3 with SIGTERM",
            f"job 3 of alice ended with exit code 143 (cancelled: cancelled by root): {gate}",
            r"root (uid 0) on head drained n1: bad\nDIMM", "root (uid 0) on head resumed n1"]:
        assert line in said
    assert sum(line.startswith("refused the request") for line in said) == 5
    assert "password" not in hosts.log()


def test_the_log_has_the_resource_managers_part(cluster: PersonalCluster) -> None:
    api = Api(cluster)
    own = api.allocate({"name": "n1", "cpus": "0-1"})
    api.wait(api.submit(spec("false"), allocation=own))
    api.ResizeAllocation(allocation=own, hosts=[{"name": "n2"}])
    api.ReleaseAllocation(allocation=own)
    for pattern in [r"the resource manager owner made allocation 1 for \S+: n1 \(CPUs 0-1\)",
                    r"job 1 was submitted by the resource manager owner for .* allocation 1: false",
                    r"ended with exit code 1 \(failed: rank 0 exited 1\): false",
                    r"owner resized allocation 1: n2 \(CPUs 0-3\)", "owner released allocation 1"]:
        assert re.search(pattern, cluster.log())


def test_each_job_has_a_line_and_usage_sums_them(cluster: PersonalCluster, gate: Gate) -> None:
    busy = "x = b'x' * (64 << 20); import time\nwhile time.process_time() < 0.2: pass"
    cluster.run("-n", 3, "--name", 'a "b"\n\x1b', "--job-label", "project=é", "/usr/bin/python3",
                "-c", busy).expect()
    holder = cluster.detach("-n", 4, gate)
    gate.wait_for(4)
    cluster.ctl("cancel", cluster.detach("-n", 1, "never"), holder).expect()
    cluster.ctl("wait", holder).expect(143)
    first, never, _ = lines = accounts(3)
    assert first | {"job": "1", "name": 'a "b"\n\x1b', "labels": {"project": "é"}, "ranks": 3,
                    "program": "/usr/bin/python3", "hosts": "n[1-2]", "cores": 3, "gpus": 0,
                    "exit_code": 0, "result": "succeeded"} == first
    assert first["submitted"] <= first["started"] < first["ended"]
    assert 0.59 < first["cpu_seconds"] < 3 * first["seconds"]
    assert 64 << 20 < first["peak_memory_bytes"] < 128 << 20
    assert (never["result"], never["seconds"], "started" in never) == ("cancelled", 0, False)

    [sums] = usage(cluster, "--by", "all")
    assert (sums["user"], sums["jobs"], sums["failed_jobs"]) == (first["user"], 3, 2)
    assert sums["core_seconds"] == pytest.approx(sum(x["cores"] * x["seconds"] for x in lines))
    assert sums["cpu_seconds"] == pytest.approx(sum(line["cpu_seconds"] for line in lines))
    day = first["ended"][:10]
    assert usage(cluster, "--by", "day", "--since", day)[0]["period"] == day
    assert not usage(cluster, "--until", day) and not usage(cluster, "--user", "nobody")
    table = cluster.ctl("usage").expect().stdout.splitlines()
    assert table[0].startswith("PERIOD") and table[1].split()[:2] == [day[:7], first["user"]]


def test_a_users_name_stays_text_in_a_spreadsheet(site: Site, folder: Path) -> None:
    need_root("to rename a user")
    name = '=cmd|"x",\x1b'
    Path("passwd").write_text(f"{name}:x:0:0::/:/bin/sh\n")
    subprocess.run(["mount", "--bind", "passwd", "/etc/passwd"], check=True)
    try:
        cluster = site.cluster(1, topology="core:1 pu:1")
        cluster.run("-n", 1, "true").expect()
    finally:
        subprocess.run(["umount", "/etc/passwd"], check=True)
    [row] = csv.DictReader(cluster.ctl("usage", "--csv").expect().stdout.splitlines())
    assert (row["user"], row["jobs"]) == ("'=cmd|\"x\",\\x1b", "1")
    assert usage(cluster)[0]["user"] == name and "\x1b" not in cluster.ctl("usage").stdout


def test_no_line_is_lost_or_repeated_by_crashes(cluster: PersonalCluster) -> None:
    sweep = cluster.start("--array", "1-120", "sleep", 0.02)
    for count in 10, 40, 70:
        wait_until(lambda: cluster.log().count("ended with exit") >= count, f"{count} ends")
        cluster.kill(CONTROLLER)
        with open("accounting.jsonl", "a") as file:
            file.write('{"job":"torn')
        cluster.up()
    sweep.finish().expect()
    jobs = sorted(job["job"] for job in cluster.jobs("--all"))
    assert len(jobs) == 120 and sorted(line["job"] for line in accounts(120)) == jobs
    assert usage(cluster, "--by", "all")[0]["jobs"] == 120


def test_a_file_that_was_saved_without_its_last_newline_keeps_that_line(
        cluster: PersonalCluster) -> None:
    cluster.run("-n", 1, "true").expect()
    accounts(1)
    cluster.kill(CONTROLLER)
    Path("accounting.jsonl").write_text(Path("accounting.jsonl").read_text().rstrip())
    cluster.up()
    cluster.run("-n", 1, "true").expect()
    assert [line["job"] for line in accounts(2)] == ["1", "2"]


def test_lines_wait_in_the_store_while_the_file_cannot_be_written(cluster: PersonalCluster) -> None:
    cluster.restart(CONTROLLER, accounting_file=Path("later/accounting.jsonl").absolute())
    cluster.wait_for_log("the store keeps the accounting lines for now: cannot open")
    cluster.run("-n", 1, "true").expect()
    cluster.restart(CONTROLLER)
    cluster.run("-n", 1, "true").expect()
    Path("later").mkdir()
    assert [line["job"] for line in accounts(2, "later/*")] == ["1", "2"]


def test_logrotate_needs_no_signal(cluster: PersonalCluster, folder: Path) -> None:
    cluster.run("-n", 1, "true").expect()
    accounts(1)
    sample = (SOURCE / "systemd/rankctld.logrotate").read_text()
    Path("rules").write_text(
        sample.replace("/var/log/rankctld", str(folder)).replace("su rankd rankd", ""))
    logrotate = shutil.which("logrotate", path="/usr/sbin:/usr/bin")
    cluster.spawn(str(logrotate), "--force", "--state", "state", "rules").finish().expect()
    cluster.run("-n", 1, "true").expect()
    assert [line["job"] for line in accounts(2, "accounting.jsonl*")] == ["2", "1"]


def test_a_line_that_was_rotated_away_does_not_come_again(cluster: PersonalCluster) -> None:
    def run_sql(script: str) -> None:
        store = sqlite3.connect(cluster.state_dir(CONTROLLER) / "rankctld.db")
        with contextlib.closing(store):
            store.executescript(script)

    # It is as if the controller had crashed before it could note that the line is written.
    run_sql("CREATE TRIGGER keep BEFORE DELETE ON unwritten_accounts "
            "BEGIN SELECT RAISE(IGNORE); END")
    cluster.run("-n", 1, "true").expect()
    accounts(1)
    cluster.kill(CONTROLLER)
    run_sql("DROP TRIGGER keep")
    subprocess.run(["gzip", "--suffix", ".1.gz", "accounting.jsonl"], check=True)
    cluster.up()
    cluster.run("-n", 1, "true").expect()
    assert [line["job"] for line in accounts(1)] == ["2"]


def restore(cluster: PersonalCluster) -> None:
    shutil.rmtree(cluster.state_dir(CONTROLLER))
    cluster.spawn("rankctld", "--config", cluster.file(CONTROLLER, "toml"), "--import",
                  "copy.db").finish().expect()


def back_up_once_started(cluster: PersonalCluster, *jobs: str) -> None:
    wait_until(lambda: all(rank.get("pid") for job in jobs for rank in cluster.show(job)["ranks"]),
               "the starts")
    cluster.ctl("backup", "copy.db").expect()


@pytest.mark.parametrize("file_survives", [True, False])
def test_an_end_that_a_restore_has_lost_is_unknown_and_free(cluster: PersonalCluster, gate: Gate,
                                                            file_survives: bool) -> None:
    running, queued = cluster.detach("-n", 4, gate), cluster.detach("-n", 1, "true")
    back_up_once_started(cluster, running)
    gate.open()
    cluster.ctl("wait", running, queued).expect()
    true_lines = accounts(2)
    wait_until(lambda: not list(cluster.dir.glob("n*/state/jobs/*/launch")), "the nodes to forget")
    cluster.kill(*cluster.daemons)
    restore(cluster)
    Path("accounting.jsonl").rename("accounting.jsonl-20300101" if file_survives else "lost")
    # The doubt must outlast a controller that no node has reached.
    cluster.start_daemon(CONTROLLER)
    cluster.wait_for_log("listening on", count=3)
    with contextlib.closing(sqlite3.connect(cluster.state_dir(CONTROLLER) / "rankctld.db")) as db:
        wait_until(lambda: db.execute("SELECT * FROM doubted_jobs").fetchall(), "a commit")
    cluster.restart(CONTROLLER)

    for job in running, queued:
        assert "its end is unknown" in cluster.ctl("wait", job).expect(125).stderr
        report = cluster.show(job)
        assert (report["unknown_end"], report["cause"]) == (True, None)
    Path("report.json").write_text(cluster.ctl("show", running, "--json").stdout)
    cluster.spawn(SOURCE / "tests/check_report.py", "report.json").finish().expect()
    assert [job["unknown_end"] for job in cluster.jobs("--state", "unknown")] == [True, True]
    assert not cluster.jobs("--state", "failed,succeeded")
    assert cluster.ctl("jobs").stdout.count(" unknown ") == 2
    [sums] = usage(cluster, "--by", "all")
    assert (sums["jobs"], sums["failed_jobs"], sums["core_seconds"]) == (2, 0, 0)
    cluster.run("-n", 1, "true").expect()
    lines = accounts(3, "accounting.jsonl*")
    if file_survives:
        assert lines[1:] == true_lines
    else:
        assert [(line["result"], line["seconds"]) for line in lines[:-1]] == [("unknown", 0)] * 2


def test_ranks_that_a_restore_has_lost_sight_of_stop_no_others(site: Site, cluster: PersonalCluster,
                                                               gate: Gate) -> None:
    late = site.gate()
    job = cluster.detach("-H", "n1", "-n", 1, gate, ":", "-H", "n2", "-n", 1, late, "touch", "done")
    back_up_once_started(cluster, job)
    gate.open()
    wait_until(lambda: not list(cluster.state_dir("n1").glob("jobs/*/launch")), "n1 to forget")
    cluster.kill(CONTROLLER)
    restore(cluster)
    cluster.up()
    assert cluster.show(job)["state"] == "running"
    late.open()
    cluster.ctl("wait", job).expect(125)
    assert Path("done").exists() and cluster.show(job)["unknown_end"]


def test_a_job_that_ends_during_an_outage_keeps_its_result_and_its_time(cluster: PersonalCluster,
                                                                        gate: Gate) -> None:
    began = time.time()
    attached = cluster.start("-n", 1, gate)
    (rank,) = gate.wait_for(1).values()
    back_up_once_started(cluster, "1")
    cluster.kill(CONTROLLER)
    gate.open()
    wait_until(lambda: not is_alive(rank) and not cluster.shepherds("n1"), "the job's end")
    longest = time.time() - began
    restore(cluster)
    wait_until(lambda: time.time() > began + longest + 0.3, "the outage to last")
    cluster.up()
    attached.finish().expect()
    [line] = accounts(1)
    assert line["result"] == "succeeded" and 0 < line["seconds"] < longest
