"""Output and input lose nothing, mix nothing, and take little memory."""

import hashlib
import os
import random
import re
import select
import signal
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import (LIMIT, Cluster, Gate, Launcher, Site, Terminal, descendants, mpi_program,
                     wait_until)
from harness.sanitizers import SANITIZER

MIB = 1 << 20


def random_bytes(count: int) -> bytes:
    return random.Random(1).randbytes(count)


@pytest.mark.parametrize("options", [[], ["--tag-output"]], ids=["plain", "tagged"])
def test_lines_written_in_pieces_stay_whole(cluster: Cluster, options: list[str]) -> None:
    job = cluster.run("-ppn", 2, *options, "/usr/bin/python3", "-c", """if True:
        import os
        for _ in range(2000):
            for _ in range(5):
                os.write(1, os.environb[b"RANKD_RANK"] * 10)
            os.write(1, b"\\n")""").expect()
    pattern = r"\[1,(\d)\]<stdout>:(\1*)" if options else r"(?=(\d?))(\1*)"
    texts = [match[2] if (match := re.fullmatch(pattern, line)) else None for line in job.lines]
    assert texts == [50 * rank for rank in "0123" for _ in range(2000)]


def test_long_lines_stay_whole(cluster: Cluster) -> None:
    for rank in "0123":
        Path(rank).write_text(10 * (rank * 300_000 + "\n"))
    job = cluster.run("-ppn", 2, "sh", "-c", "exec cat $RANKD_RANK").expect()
    assert job.lines == [rank * 300_000 for rank in "0123" for _ in range(10)]


def test_a_line_that_pauses_stays_whole_in_a_file(cluster: Cluster, site: Site) -> None:
    first, second = site.gate(), site.gate()
    screen, terminal = os.openpty()
    job = cluster.start("-H", "n1", "sh", "-c", f"printf 50%%; printf ? >&2; {second}; echo done",
                        ":", "-H", "n2", first, "echo", "other", stderr=terminal)
    # A terminal is shown an unfinished line once the rank counts as having paused.
    assert select.select([screen], [], [], LIMIT)[0] and os.read(screen, 1) == b"?"
    first.open()
    job.wait_for_stdout("other")
    second.open()
    assert job.finish().expect().stdout == "other\n50%done\n"
    os.close(screen)
    os.close(terminal)


def test_a_program_that_is_driven_over_pipes_gets_its_prompt_through(launcher: Launcher) -> None:
    job = launcher.start("-n", 1, "sh", "-c", "printf 'Name? '; read name; echo hello $name", ":",
                         "-n", 1, "true", stdin=subprocess.PIPE)
    assert job.process.stdin
    job.wait_for_stdout("Name? ")
    job.process.stdin.write(b"Ada\n")
    job.process.stdin.close()
    assert job.finish().expect().stdout == "Name? hello Ada\n"


def test_prompt_appears_and_its_line_goes_on(launcher: Launcher, gate: Gate) -> None:
    job = launcher.start("-n", 1, "-l", "sh", "-c", f"printf 'Name? '; {gate}; printf 'ok\\nend'")
    job.wait_for_stdout("[0] Name? ")
    gate.open()
    assert job.finish().expect().stdout == "[0] Name? ok\n[0] end"


def test_a_terminal_gets_a_newline_when_another_rank_writes(cluster: Cluster, site: Site) -> None:
    first, second = site.gate(), site.gate()
    terminal = Terminal(cluster, f"rankrun -l -H n1 sh -c 'printf 50%%; {second}; echo done' : "
                                 f"-H n2 {first} echo other")
    terminal.wait_for("50%")
    first.open()
    terminal.wait_for("other")
    second.open()
    terminal.wait_for("done\r\n")
    assert terminal.screen.split() == ["[0]", "50%", "[1]", "other", "[0]", "done"]
    terminal.finish().expect()


@pytest.mark.parametrize("piece", [r"\r50%%", "x" * 4096], ids=["progress-bar", "endless-line"])
def test_line_that_is_never_quiet_still_appears(cluster: Cluster, piece: str) -> None:
    job = cluster.start("-n", 1, "sh", "-c",
                        f"until [ -e seen ]; do printf '{piece}'; sleep 0.002; done")
    job.wait_for_stdout(piece[2:5])
    Path("seen").touch()
    job.finish().expect()


def test_binary_output_arrives_unchanged(launcher: Launcher) -> None:
    data = random_bytes(5 * MIB) + bytes(3 * MIB) + b"\r\n\r"
    Path("data").write_bytes(data)
    job = launcher.run("-n", 1, "true", ":", "-n", 1, "cat", "data").expect()
    assert hashlib.md5(job.out).digest() == hashlib.md5(data).digest()


@pytest.mark.parametrize("options, out, err", [
    ([], "out\n", "err\n"),
    (["--tag-output"], "[1,1]<stdout>:out\n", "[1,1]<stderr>:err\n"),
    (["-l"], "[1] out\n", "[1] err\n"),
    (["--merge-stderr-to-stdout"], "err\nout\n", ""),
], ids=["plain", "open-mpi", "hydra", "merged"])
def test_tags(cluster: Cluster, options: list[str], out: str, err: str) -> None:
    job = cluster.run(*options, "-H", "n1", "true", ":",
                      "-H", "n2", "sh", "-c", "echo out; echo err >&2").expect()
    assert (job.lines, job.stderr) == (out.splitlines(), err)


def test_timestamps(cluster: Cluster) -> None:
    before = datetime.now(timezone.utc).replace(microsecond=0)
    job = cluster.run("-H", "n2", "--timestamp-output", "-l", "echo", "hello", env={"TZ": "EST5"})
    stamp, rest = job.expect().stdout.split(" ", 1)
    assert before <= datetime.fromisoformat(stamp) <= datetime.now(timezone.utc)
    assert rest == "[0] hello\n"


def test_output_dir(cluster: Cluster) -> None:
    job = cluster.run("-ppn", 1, "--expand", "--output-dir", "logs/%{host}", "sh", "-c",
                      "printf out$RANKD_RANK; echo err$RANKD_RANK >&2").expect()
    assert (job.stdout, job.stderr) == ("", "")
    assert {str(path): path.read_text() for path in Path("logs").glob("*/*")} == {
        "logs/n1/rank.0.out": "out0", "logs/n1/rank.0.err": "err0\n",
        "logs/n2/rank.1.out": "out1", "logs/n2/rank.1.err": "err1\n"}


@pytest.mark.parametrize("options, readers", [
    ([], {0}), (["--stdin", "1,3"], {1, 3}), (["--stdin", "all"], {0, 1, 2, 3}),
    (["--stdin", "none"], set()),
], ids=["default", "some", "all", "none"])
def test_stdin_reaches_its_ranks(cluster: Cluster, options: list[str], readers: set[int]) -> None:
    data = random_bytes(3 * MIB)
    job = cluster.run("-ppn", 2, "-l", *options, "md5sum", input=data).expect()
    assert job.lines == [f"[{rank}] {hashlib.md5(data if rank in readers else b'').hexdigest()}  -"
                         for rank in range(4)]


def test_200_mib_of_stdin_reach_a_remote_rank(cluster: Cluster) -> None:
    Path("block").write_bytes(random_bytes(MIB + 1))
    source = "cat $(yes block | head -200)"
    job = cluster.shell(f"{source} | cksum; {source} | rankrun --host n2 cksum", limit=180).expect()
    assert job.lines[0] == job.lines[1] and job.lines[0].endswith(f" {200 * (MIB + 1)}")


def test_ranks_that_ignore_endless_input_hold_nobody_up(cluster: Cluster) -> None:
    job = cluster.shell("yes | rankrun --stdin all -H n1 true : -H n2 sh -c 'head -c 20M | wc -c'")
    assert job.expect().lines == [str(20 * MIB)]


def test_closed_standard_streams(launcher: Launcher) -> None:
    launcher.shell("rankrun -n 1 sh -c 'cat; echo out; touch ran' <&- >&- 2>&-").expect()
    assert Path("ran").exists()


def test_printf_lines_appear_at_once_on_a_terminal(cluster: Cluster, gate: Gate) -> None:
    terminal = Terminal(cluster, f"rankrun -H n2 {mpi_program()} print=early run={gate}")
    terminal.wait_for("early\r\n")
    gate.open()
    terminal.finish().expect()


def test_typed_input_reaches_rank_0(launcher: Launcher) -> None:
    terminal = Terminal(launcher, "rankrun -n 1 sh -c 'printf Name?; read a; echo \"<$a>\"; cat'")
    terminal.wait_for("Name?")
    terminal.type("Ada\n")
    terminal.wait_for("<Ada>")
    terminal.type("\x04")
    terminal.finish().expect()


def test_background_job_does_not_stop_on_the_terminal(launcher: Launcher, gate: Gate) -> None:
    terminal = Terminal(launcher, f"rankrun -n 1 {gate} echo done & wait $! && read a && echo =$a")
    gate.wait_for(1)
    terminal.type("for-the-shell\n")
    gate.open()
    terminal.wait_for("done")
    terminal.wait_for("=for-the-shell")
    terminal.finish().expect()


def wait_until_blocked(pids: list[int]) -> None:
    """Until the ranks have written nothing for ten looks in a row."""
    seen: list[list[str]] = []

    def settled() -> bool:
        seen.append([Path(f"/proc/{pid}/io").read_text() for pid in pids])
        return len(seen) > 20 and seen[-10:] == 10 * seen[-1:]

    wait_until(settled, "the ranks to block")


def test_stalled_reader_costs_no_memory_and_no_output(launcher: Launcher, gate: Gate) -> None:
    Path("block").write_text(("x" * 63 + "\n") * (MIB // 64))
    gate.open()
    job = launcher.start("-n", 4, "--map-by", "node", gate, "cat", *256 * ["block"],
                         stdout=subprocess.PIPE)
    wait_until_blocked(list(gate.wait_for(4).values()))
    other = launcher.run("-n", 2, "--map-by", "node", "head", "-c", "8M", "/dev/zero").expect()
    assert other.out.count(0) == 16 * MIB

    # The last bytes stay unread, so that every process is still there to be measured.
    count = launcher.spawn("sh", "-c", "head -c 960M | wc -c", stdin=job.process.stdout)
    assert count.finish(3 * LIMIT).expect().lines == [str(960 * MIB)]
    peaks = {(process.name, process.pid): int(process.status("VmHWM").split()[0]) * 1024
             for process in descendants() if process.name in ("rankrun", "rankd", "rankctld")
             or process.name == "rankd-shepherd" and descendants(process.pid)}
    assert {"rankrun", "rankd-shepherd"} <= {name for name, _ in peaks}
    # A sanitizer's own memory is several times that.
    assert SANITIZER or max(peaks.values()) < 64 * MIB, peaks
    count = launcher.spawn("wc", "-c", stdin=job.process.stdout)
    assert count.finish().expect().lines == [str(64 * MIB)]
    job.finish().expect()


def test_stalled_reader_does_not_keep_a_cancelled_job(launcher: Launcher, gate: Gate) -> None:
    gate.open()
    job = launcher.start("-n", 2, "--grace", 0.2, gate, "yes", stdout=subprocess.PIPE)
    wait_until_blocked(list(gate.wait_for(2).values()))
    job.signal(signal.SIGTERM)
    job.finish().expect(143)


def test_head_ends_the_job_cleanly(launcher: Launcher) -> None:
    job = launcher.shell("""rankrun -n 2 --map-by node --oversubscribe yes | head -1
        echo ${PIPESTATUS[0]}""").expect()
    assert (job.stdout, job.stderr) == ("y\n141\n", "")


@pytest.mark.parametrize("program", ["echo", "yes"])
def test_full_disk_is_an_error(launcher: Launcher, program: str) -> None:
    with open("/dev/full", "wb") as full:
        job = launcher.run("-n", 2, program, "hello", stdout=full).expect(125)
    assert job.stderr.count("rankrun: cannot write to stdout: No space left on device") == 1
    assert job.report["exit_code"] == 125


def test_full_disk_under_output_dir_is_an_error(cluster: Cluster) -> None:
    os.symlink("/dev/full", "rank.1.out")
    job = cluster.run("-ppn", 1, "--output-dir", ".", "echo", "hello").expect(125)
    assert re.search("n2: cannot write .*rank.1.out: No space left on device", job.stderr)
