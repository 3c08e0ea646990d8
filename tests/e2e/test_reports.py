"""Real jobs' reports fit the published schemas, and keep every byte."""

import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import SOURCE, Cluster, Gate, Launcher, mpi_program, wait_until

EVERY_BYTE = bytes(range(256)) * 64 + b"]]></chunk>\r\n"

each_form = pytest.mark.parametrize("form", ["json", "xml"])


def validate(launcher: Launcher, form: str, document: bytes) -> tuple[bytes, bytes]:
    """Gives the ranks' output, and rank 0's arguments."""
    path = Path(f"checked.{form}")
    path.write_bytes(document)
    checked = launcher.spawn(SOURCE / "tests/check_report.py", path).finish().expect()
    output, argv = map(bytes.fromhex, checked.stdout.splitlines())
    return output, argv


def exit_code_in(form: str, document: bytes) -> int:
    if form == "json":
        return int(json.loads(document)["exit_code"])
    return int(ElementTree.fromstring(document).findtext("exit_code", ""))


@each_form
def test_every_policy(cluster: Cluster, form: str) -> None:
    for policy, code in ("lowest-rank", 1), ("highest-rank", 2), ("max", 3), ("ignore", 0):
        job = cluster.run(f"--{form}", "--report", f"report.{form}", "--exit-code", policy,
                          "-ppn", 2, "sh", "-c", "echo out; shift $RANKD_RANK; exit $1", "sh",
                          0, 1, 3, 2, report=False).expect(code)
        saved = Path(f"report.{form}").read_bytes()
        assert exit_code_in(form, job.out) == exit_code_in(form, saved) == code
        assert validate(cluster, form, job.out)[0] == 4 * b"out\n"
    assert validate(cluster, form, saved)[0] == b""


@each_form
def test_binary_output_and_arguments(cluster: Cluster, form: str) -> None:
    Path("bytes").write_bytes(EVERY_BYTE)
    argv = [b"sh", b"-c", b"cat bytes", b"\xff\x01<&\"", b""]
    job = cluster.run(f"--{form}", "--host", "n2", *argv).expect()
    assert b"\0" not in job.out
    assert validate(cluster, form, job.out) == (EVERY_BYTE, b"\0".join(argv))


@each_form
@pytest.mark.parametrize("code, args", [
    (125, ["--no-such-flag", "true"]),
    (125, ["-n", "99", "true"]),
    (127, ["-ppn", "1", "./absent"]),
    (124, ["-ppn", "1", "--timeout", "0.2", "sleep", "600"]),
    (137, ["-ppn", "1", "sh", "-c", "kill -9 $$"]),
    (1, ["-ppn", "1", str(mpi_program()), "init", "1@abort=256", "pause"]),
], ids=["flag", "ranks", "program", "timeout", "signal", "abort"])
def test_every_ending(cluster: Cluster, form: str, code: int, args: list[str]) -> None:
    job = cluster.run(f"--{form}", *args, report=False).expect(code)
    validate(cluster, form, job.out)
    assert exit_code_in(form, job.out) == code


def test_report_file_leaves_stdout_alone(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, "sh", "-c", "echo $$").expect()
    assert job.stdout == f"{job.column('pid')[0]}\n"
    assert job.column("peak_memory_bytes")[0] > 0
    validate(launcher, "json", job.report_file.read_bytes())


def test_running_job(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("-ppn", 1, gate)
    gate.wait_for(2)
    shown = cluster.ctl("show", cluster.last_job(), "--json").expect()
    validate(cluster, "json", shown.out)
    assert json.loads(shown.out)["state"] == "running"
    assert [listed["size"] for listed in cluster.jobs("--active")] == [2]
    gate.open()
    job.finish().expect()
    assert cluster.jobs("--active") == []


def test_a_report_goes_into_a_named_pipe(standalone: Launcher) -> None:
    os.mkfifo("pipe")
    options = ("-n", 1, "--report", "pipe")
    assert "no process reads it" in standalone.run(*options, "true",
                                                   report=False).expect(125).stderr
    reader = standalone.spawn("cat", "pipe")
    standalone.run(*options, "sleep", 0.2, report=False).expect()
    assert json.loads(reader.finish().expect().out)["exit_code"] == 0


def test_a_signal_ends_the_wait_for_a_reports_reader(standalone: Launcher) -> None:
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDWR), "rb", buffering=0) as pipe:
        job = standalone.start("-n", 1, "--report", "pipe", "true", 100_000 * "x", report=False)
        assert pipe.read(1) == b"{"
        wait_until(lambda: "poll" in Path(f"/proc/{job.pid}/wchan").read_text(), "the pipe to fill")
        job.signal(signal.SIGTERM)
        assert "cannot write the report" in job.finish().expect(125).stderr
