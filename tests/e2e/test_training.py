"""--env-preset, and --retries on one job."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import SOURCE, Cluster, Gate, Launcher, Site
from harness.bare_hosts import BareHosts
from harness.profiles import through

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
        assert [row[0] for row in rows] == [f"{place} 10.77.0.2" for place in
                                            ("0 0 3 2 0", "1 1 3 2 0", "2 0 3 1 1")]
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


def test_the_torch_preset_keeps_torchruns_contract(standalone: Launcher) -> None:
    Path("train.py").write_text("""import os, sys
names = "ROLE_NAME ROLE_RANK ROLE_WORLD_SIZE TORCHELASTIC_MAX_RESTARTS MASTER_PORT OMP_NUM_THREADS"
open(os.environ["TORCHELASTIC_ERROR_FILE"], "x").close()
print(sys.argv[1], sys.stdout.write_through, *map(os.environ.get, names.split()))""")
    job = standalone.run(*TORCH, "-n", 2, "--bind-to", "none", "--oversubscribe", "--retries", 2,
                         "-x", "MASTER_PORT=29500", "train.py", "a b",
                         env={"PYTHON_EXEC": sys.executable})
    assert job.expect().lines == [f"a b True default {rank} 2 2 29500 1" for rank in range(2)]


@pytest.mark.parametrize("first, address", [("n1", "10.77.0.1"), ("head", "10.77.0.254")])
def test_ranks_meet_at_an_address_and_not_at_a_name(site: Site, first: str, address: str) -> None:
    hosts = ("--rsh", "rsh", "-H", f"{first},n2")
    with BareHosts(site.folder(), 2) as shell:
        torch = shell.run(*TORCH, *hosts, "printenv", "MASTER_ADDR").expect()
        jax = shell.run("--env-preset", "jax", *hosts, "printenv", "JAX_COORDINATOR_ADDRESS")
        folder = through(shell, "openmpi", *hosts, "printenv", "OMPI_MCA_orte_hnp_uri").expect()
    assert torch.lines == [address] * 2
    [coordinator], [uri] = set(jax.expect().lines), set(folder.lines)
    assert coordinator.startswith(f"{address}:")
    assert re.fullmatch(rf"\d+\.0;tcp://({address}|head):\d+", uri)


def test_several_ranks_run_in_one_slurm_tasks_cpus(standalone: Launcher) -> None:
    Path("node.xml").write_text(standalone.spawn(
        "lstopo-no-graphics", "--input", "package:2 core:4 pu:1", "--of", "xml").finish().stdout)
    header = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_TASKS_PER_NODE": "1(x2)",
              "SLURM_CPUS_PER_TASK": "8", "SLURM_JOB_CPUS_PER_NODE": "8(x2)"}
    for size in ("-ppn", 4), ("-n", 8):
        plan = standalone.run(*TORCH, *size, "--dry-run", "--topology", "node.xml", "true",
                              env=header).expect()
        assert plan.column("host") == ["n1"] * 4 + ["n2"] * 4
        assert plan.column("cpus") == ["0-1", "2-3", "4-5", "6-7"] * 2
