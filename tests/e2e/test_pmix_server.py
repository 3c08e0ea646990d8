"""What the shepherd does to OpenPMIx's sockets still acts, with whichever release it has loaded."""

import os
import re
import shutil
from pathlib import Path

from harness import BUILD, Gate, Launcher, need_root

CLIENT = BUILD / "tests" / "e2e" / "pmix_client"
STRANGER = ("setpriv", "--reuid", 61004, "--regid", 61004, "--clear-groups")


def test_the_server_starts_without_a_word(standalone: Launcher) -> None:
    job = standalone.run("-n", 1, "true").expect()
    assert (job.stdout, job.stderr) == ("", "")


def test_the_server_goes_on_after_other_users_connections(launcher: Launcher, gate: Gate) -> None:
    need_root("to act as another user")
    script = f"echo $PMIX_SERVER_URI4; exec {gate} {CLIENT} event"
    job = launcher.start("-n", 2, "sh", "-c", script)
    job.wait_for_stdout("\n", count=2)
    [port] = set(re.findall(r"tcp4://127.0.0.1:(\d+)", job.stdout))
    # The server itself would wait for a greeting, and cat with it.
    for _ in range(3):
        closed = launcher.spawn(*STRANGER, "bash", "-c", f"cat </dev/tcp/127.0.0.1/{port}")
        assert closed.finish().expect().out == b""
    gate.open()
    ended = job.finish().expect()
    assert "rank 1 heard hello from 0" in ended.lines and ended.stderr == ""


def test_a_shepherd_whose_accept_is_not_called_refuses_the_job(standalone: Launcher,
                                                               folder: Path) -> None:
    # The copy is laid out like the original, whose libraries may be named relative to it.
    programs = Path(shutil.copytree(BUILD / "bin", folder / "bin"))
    (folder / "lib").symlink_to(BUILD / "lib")
    # Once the exported name is spoiled, OpenPMIx gets the C library's accept.
    shepherd = programs / "rankd-shepherd"
    shepherd.write_bytes(shepherd.read_bytes().replace(b"\0accept\0", b"\0except\0"))
    job = standalone.spawn(programs / "rankrun", "-n", 1, "touch", "ran").finish().expect(125)
    assert "cannot keep other users from the PMIx server" in job.stderr
    assert not os.path.exists("ran")


def test_each_reply_is_followed_by_prompt_acknowledgements(standalone: Launcher) -> None:
    trace = ["strace", "--follow-forks", "--output-separately", "--output=calls", "--decode-fds",
             "--trace=writev,setsockopt"]
    standalone.run("-n", 1, CLIENT, "log", prefix=trace).expect()
    threads = [path.read_text() for path in Path().glob("calls.*")]
    [server] = [calls for calls in threads if "TCP_QUICKACK" in calls]
    replies = re.findall(r"^writev\(\d+<(?:TCP|socket).*\n(.*)", server, re.M)
    assert replies and all("TCP_QUICKACK, [1]" in next_call for next_call in replies)
