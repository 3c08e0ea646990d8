"""--env-preset torch, and --retries on one job."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import SOURCE, Cluster, Gate, Launcher, Site

TORCH = ("--env-preset", "torch")
# Rank 0 listens as PyTorch's store does, and the others connect.
MEETING = """import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    server = socket.create_server(("", address[1]))
    for _ in range(int(os.environ["WORLD_SIZE"]) - 1):
        server.accept()
else:
    while socket.socket().connect_ex(address):
        time.sleep(0.01)
names = "RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK MASTER_ADDR MASTER_PORT"
print(*map(os.environ.get, names.split()))
"""


def test_two_jobs_at_once_each_meet_on_rank_0s_host(site: Site, gate: Gate) -> None:
    hosts = site.hosts(2)
    jobs = [hosts.start(*TORCH, "--host", "n2:2,n1:1", "--if-busy", "share", gate, sys.executable,
                        "-c", MEETING) for _ in range(2)]
    gate.wait_for(6)
    gate.open()
    ports = set()
    for job in jobs:
        rows = [line.rsplit(" ", 1) for line in job.finish().expect().lines]
        assert [row[0] for row in rows] == ["0 0 3 2 0 n2", "1 1 3 2 0 n2", "2 0 3 1 1 n2"]
        [port] = {row[1] for row in rows}
        ports.add(port)
    assert len(ports) == 2


def test_input_waits_for_the_ranks_and_a_failure_stops_them(cluster: Cluster) -> None:
    job = cluster.run(*TORCH, "-ppn", 1, "sh", "-c", "[ $RANK = 1 ] && exec sleep 600; cat; exit 3",
                      input=b"early\n").expect(3)
    assert job.stdout == "early\n" and job.column("outcome") == ["exited", "stopped"]


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_retry_restarts_every_rank(launcher: Launcher, form: str) -> None:
    work = """echo $RANKD_ATTEMPT $RANKD_RANK $(cat)
        case $RANKD_ATTEMPT$RANKD_RANK in 00) kill -9 $$;; 10) exit 5;; esac"""
    job = launcher.run("--retries", 3, "--report", f"report.{form}", "-n", 2, "sh", "-c", work,
                       input=b"data", report=False).expect()
    assert [line for line in job.lines if line != "0 1"] == [
        "0 0 data", "1 0 data", "1 1", "2 0 data", "2 1"]
    assert "killed by SIGKILL" in job.stderr and "this is retry 2 of 3" in job.stderr
    launcher.spawn(SOURCE / "tests/check_report.py", f"report.{form}").finish().expect()


@pytest.mark.parametrize("first_reads", ["true", "head -n 5", "cat"])
def test_a_retry_reads_all_of_a_pipe_again(launcher: Launcher, first_reads: str) -> None:
    job = launcher.shell(f"""seq 500000 | rankrun -n 1 --retries 2 sh -c '
        [ $RANKD_ATTEMPT = 2 ] || {{ {first_reads} >/dev/null; exit 1; }}; md5sum'
        seq 500000 | md5sum""")
    ours, wanted = job.expect().lines
    assert ours == wanted


def test_a_retry_does_not_wait_for_more_input_to_read_the_old(standalone: Launcher) -> None:
    job = standalone.start("-n", 1, "--retries", 1, "sh", "-c",
                           "read -r line; echo $line; [ $RANKD_ATTEMPT = 1 ]",
                           stdin=subprocess.PIPE)
    assert job.process.stdin
    with job.process.stdin as pipe:
        os.write(pipe.fileno(), b"question\n")
        assert job.finish().expect().lines == 2 * ["question"]


def test_input_that_could_not_be_kept_ends_the_retries(standalone: Launcher) -> None:
    for before, size, reason in [("", "1025M", "more than 1 GiB"),
                                 ("ulimit -f 1000;", "2M", "could not be kept")]:
        job = standalone.shell(f"{before} head -c {size} /dev/zero | rankrun -n 1 --retries 1 "
                               "sh -c 'wc -c; exit 3'").expect(3)
        assert len(job.lines) == 1 and "is not run again" in job.stderr and reason in job.stderr


def test_the_report_keeps_each_attempts_cause(launcher: Launcher) -> None:
    job = launcher.run("--retries", 1, "-n", 1, "sh", "-c", "kill -$((9 + RANKD_ATTEMPT)) $$")
    attempts = job.expect(138).report["attempts"]
    assert [(each["exit_code"], each["cause"]["signal"]) for each in attempts] == [
        (137, 9), (138, 10)]


def test_a_cancelled_job_is_never_retried(cluster: Cluster, gate: Gate) -> None:
    for count in 1, 2:
        job = cluster.start("--retries", 5, "-n", 1, gate)
        gate.wait_for(count)
        if count == 1:
            cluster.ctl("cancel", cluster.last_job()).expect()
        else:
            job.signal(signal.SIGTERM)
        assert len(job.finish().expect(143).report["attempts"]) == 1


def test_a_job_survives_a_lost_node(site: Site, gate: Gate) -> None:
    cluster = site.cluster(3, "--silence-limit", 2, topology="core:1 pu:1")
    job = cluster.start(*TORCH, "--retries", 1, "-n", 2, "--host", "n1,n2,n3", gate)
    gate.wait_for(2)
    [shepherd] = cluster.shepherds("n2")
    cluster.kill("n2")
    os.kill(shepherd.pid, signal.SIGKILL)
    gate.wait_for(4)
    gate.open()
    attempts = job.finish().expect().report["attempts"]
    assert [each["hosts"] for each in attempts] == ["n[1-2]", "n[1,3]"]
    assert attempts[0]["cause"]["outcome"] == "lost"
    cluster.up()


@pytest.mark.skipif("RANKD_TORCH" not in os.environ, reason="scripts/test-torch runs it")
def test_a_torchrun_script_survives_a_killed_rank(site: Site) -> None:
    python = Path(os.environ["RANKD_TORCH"], "bin/python")
    program = SOURCE / "docs/examples/train.py"
    hosts = site.hosts(2)
    hosts.env["GLOO_SOCKET_IFNAME"] = "eth0"
    # torch leaves files there.
    scratch = {"TMPDIR": str(Path.cwd())}
    job = hosts.start(*TORCH, "--retries", 1, "-ppn", 1, "--bind-to", "none", "-x", "TMPDIR",
                      python, "-u", program, env=scratch)
    job.wait_for_stdout("step 20 ", limit=180)
    os.kill(hosts.show(hosts.last_job())["ranks"][1]["pid"], signal.SIGKILL)
    ended = job.finish(180).expect()
    assert "resuming from step" in ended.stdout and len(ended.report["attempts"]) == 2
    assert ended.column("host") == ["n1", "n2"]

    Path("checkpoint.pt").unlink()
    theirs = site.standalone.spawn(python.with_name("torchrun"), "--nproc-per-node", 2, program,
                                   env={"GLOO_SOCKET_IFNAME": "lo", **scratch}).finish(180).expect()
    assert ended.stdout.splitlines()[-1] == theirs.stdout.splitlines()[-1]
    assert "on 2 ranks" in ended.stdout.splitlines()[-1]
