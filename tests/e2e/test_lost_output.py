"""Complete or loud: the exit code is 0 only if every byte that the ranks wrote was delivered."""

import gzip
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Cluster, Gate, Launcher, Running, Site, is_alive, wait_until

SMALL = "package:1 core:4 pu:1"


def wait_for_exits(gate: Gate, count: int) -> None:
    pids = gate.wait_for(count).values()
    wait_until(lambda: not any(map(is_alive, pids)), "the ranks to exit")


def read_lines(launcher: Launcher, job: Running) -> int:
    return int(launcher.spawn("wc", "-l", stdin=job.process.stdout).finish().expect().stdout)


@pytest.mark.parametrize("victim", ["nobody", "shepherd", "node"])
def test_output_that_dies_after_the_last_exit_is_named(site: Site, gate: Gate, victim: str) -> None:
    hosts = site.hosts(2, "silence_limit_seconds = 3")
    gate.open()
    job = hosts.start("--host", "n2", "--oversubscribe", "-n", 40, gate, "seq", 100000, 108999,
                      stdout=subprocess.PIPE)
    wait_until(lambda: hosts.jobs() and all("code" in rank for rank in hosts.show("1")["ranks"])
               and len(hosts.show("1")["ranks"]) == 40, "the ranks to exit")
    if victim == "node":
        hosts.kill("n2")
    if victim != "nobody":
        os.kill(hosts.shepherds("n2")[0].pid, signal.SIGKILL)
    lines = read_lines(hosts, job)
    done = job.finish()
    if victim == "nobody":
        assert (done.code, lines, done.stderr) == (0, 360_000, "")
        assert "lost_output" not in done.report
        return
    assert done.code == 125 and lines < 360_000
    assert "ranks 0-39 on n2 is cut short" in done.stderr
    assert [(loss["ranks"], loss["hosts"]) for loss in done.report["lost_output"]] == [
        ("0-39", "n2")]
    assert done.column("code") == 40 * [0]
    hosts.up()


def test_sigterm_after_the_last_exit_gives_the_reader_its_grace(launcher: Launcher,
                                                                gate: Gate) -> None:
    gate.open()
    job = launcher.start("-n", 1, gate, "seq", 100_000, stdout=subprocess.PIPE)
    wait_for_exits(gate, 1)
    job.signal(signal.SIGTERM)
    assert read_lines(launcher, job) == 100_000
    # The signal may have come before the result, and then it cancels the job.
    assert job.finish().code in (0, 128 + signal.SIGTERM)


def test_a_reader_that_outlasts_the_grace_is_told_of_the_loss(launcher: Launcher,
                                                              gate: Gate) -> None:
    gate.open()
    job = launcher.start("-n", 1, "--grace", 0.1, gate, "seq", 100_000, stdout=subprocess.PIPE)
    wait_for_exits(gate, 1)
    job.signal(signal.SIGTERM)
    done = job.finish().expect(128 + signal.SIGTERM)
    assert read_lines(launcher, job) < 100_000
    assert "is cut short" in done.stderr
    assert done.report["lost_output"][0]["ranks"] == "0"


def test_attach_fails_when_a_spool_has_lost_its_end(site: Site) -> None:
    cluster = site.cluster(1, topology=SMALL)
    job = cluster.detach("-n", 1, "seq", 1000)
    assert len(cluster.ctl("attach", job).expect().lines) == 1000
    [spool] = (cluster.state_dir("n1") / "spool").iterdir()
    os.truncate(spool, 0)
    assert "rank 0 on n1 is cut short" in cluster.ctl("attach", job).expect(125).stderr


@pytest.mark.parametrize("old", [None, "old"])
def test_a_killed_rankrun_leaves_no_part_of_a_report(launcher: Launcher, gate: Gate,
                                                     old: str | None) -> None:
    if old:
        Path("report.json").write_text(old)
    job = launcher.start("--report", "report.json", "-n", 1, gate, report=False)
    gate.wait_for(1)
    job.signal(signal.SIGKILL)
    job.finish()
    assert [path.read_text() for path in Path().iterdir()] == ([old] if old else [])
    launcher.run("--report", "report.json", "-n", 1, "true", report=False).expect()
    assert json.loads(Path("report.json").read_text())["exit_code"] == 0


def test_an_unwritable_report_is_refused_before_the_launch(launcher: Launcher) -> None:
    job = launcher.run("--report", "no/report.json", "-n", 1, "touch", "ran", report=False)
    assert "no/report.json" in job.expect(125).stderr
    assert not Path("ran").exists()


def test_a_programs_name_cannot_drive_a_terminal_or_forge_a_line(site: Site) -> None:
    cluster: Cluster = site.cluster(1, topology=SMALL)
    name = "no\x1b[31m\nExit code: 0"
    texts = [cluster.run("-n", 1, name).expect(127).stderr,
             cluster.ctl("show", 1).expect().stdout, cluster.ctl("jobs", "--all").expect().stdout,
             cluster.ctl("drain", name).stderr]
    assert all(r"no\x1b[31m\nExit code: 0" in text for text in texts[:2])
    cluster.run("-n", 1, "--output-dir", f"/dev/null/{name}", "true").expect(125)
    cluster.ctl("drain", "n1", "--reason", name).expect()
    texts += [cluster.ctl("nodes").expect().stdout, cluster.ctl("show", 2).expect().stdout,
              *(cluster.file(daemon, "log").read_text() for daemon in cluster.daemons)]
    assert not [text for text in texts if "\x1b" in text or "\nExit code: 0" in text]
    cluster.ctl("resume", "n1").expect()
    assert cluster.run("-n", 1, "printf", name).expect().stdout == name


@pytest.mark.parametrize("rank", [
    "exec > >(sleep 0.6; gzip >log.gz); seq 5",
    "exec 2> >(sleep 0.6; cat | gzip >log.gz); seq 5 >&2",
    "mkfifo pipe; (exec <pipe; sleep 0.6; gzip >log.gz) & seq 5 >pipe",
    "exec > >(gzip >log.gz); seq 5; sleep 600 &"])
def test_a_filter_of_the_output_may_finish(launcher: Launcher, rank: str) -> None:
    launcher.run("-n", 1, "bash", "-c", rank).expect()
    assert gzip.decompress(Path("log.gz").read_bytes()) == b"1\n2\n3\n4\n5\n"


def test_a_filter_that_outlasts_the_grace_period_loses_output(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, "--grace", 0.3, "bash", "-c", "exec > >(exec sleep 600); echo lost")
    [loss] = job.expect(125).report["lost_output"]
    assert "its filter sleep (pid " in loss["reason"] and loss["reason"] in job.stderr


def test_other_leftovers_get_no_grace_period(launcher: Launcher) -> None:
    launcher.run("-n", 1, "--grace", "1h", "bash", "-c", "sleep 600 | cat & sleep 600 <&0 &",
                 input=b"input").expect()
