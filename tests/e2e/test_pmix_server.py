"""What the shepherd does to OpenPMIx's sockets still acts, with whichever release it has loaded."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, Gate, Launcher, mpi_program, need_root

CLIENT = BUILD / "tests" / "e2e" / "pmix_client"
# With a setting of its own, the server starts before the ranks and says what their variables are.
AT_ONCE = {"PMIX_MCA_gds": "hash"}
STRANGER = ("setpriv", "--reuid", 61004, "--regid", 61004, "--clear-groups")


def test_the_server_starts_without_a_word(standalone: Launcher) -> None:
    job = standalone.run("-n", 1, "true", env=AT_ONCE).expect()
    assert (job.stdout, job.stderr) == ("", "")


def test_the_server_starts_when_a_rank_calls_it(standalone: Launcher) -> None:
    threads = "ls /proc/$PPID/task | wc -l"
    job = standalone.run("-n", 1, "sh", "-c", f"{threads}; {CLIENT} log >/dev/null; {threads}")
    lines = job.expect().stdout.split()
    assert int(lines[-1]) > int(lines[0])


def test_ranks_get_the_variables_that_the_server_would_give(standalone: Launcher) -> None:
    def variables(env: dict[str, str]) -> list[str]:
        job = standalone.run("-n", 2, "sh", "-c", "env | grep -v ^PMIX_MCA_", env=env).expect()
        # The port, the process and the folder differ from job to job.
        return sorted(re.sub(r"(=.*)rankd.*", r"\1", line) for line in job.lines
                      if line.startswith("PMIX_"))

    assert variables({}) == variables(AT_ONCE)


def test_the_server_starts_after_ranks_have_taken_many_descriptors(standalone: Launcher,
                                                                   gate: Gate) -> None:
    job = standalone.start("--oversubscribe", "-n", 400, gate, ":", "-n", 1, "sh", "-c",
                           f"{CLIENT} log && echo served")
    job.wait_for_stdout("served")
    job.process.terminate()
    job.finish().expect(143)


@pytest.mark.parametrize("env", [{}, AT_ONCE], ids=["our port", "its port"])
def test_the_server_goes_on_after_other_users_connections(launcher: Launcher, gate: Gate,
                                                          env: dict[str, str]) -> None:
    need_root("to act as another user")
    script = f"echo $PMIX_SERVER_URI4; exec {gate} {CLIENT} event"
    job = launcher.start("-n", 2, "sh", "-c", script, env=env)
    job.wait_for_stdout("\n", count=2)
    [port] = set(re.findall(r"tcp4://127.0.0.1:(\d+)", job.stdout))
    # The server itself would wait for a greeting, and cat with it.
    for _ in range(3):
        closed = launcher.spawn(*STRANGER, "bash", "-c", f"cat </dev/tcp/127.0.0.1/{port}")
        assert closed.finish().expect().out == b""
    gate.open()
    ended = job.finish().expect()
    assert "rank 1 heard hello from 0" in ended.lines and ended.stderr == ""


@pytest.mark.parametrize("env", [{}, AT_ONCE], ids=["our port", "its port"])
def test_a_rank_may_have_other_ids_in_a_user_namespace(launcher: Launcher,
                                                       env: dict[str, str]) -> None:
    need_root("as a site may forbid user namespaces")
    mapped = ("unshare", "--map-user", 4242, "--map-group", 4243, "env", f"HOME={Path.cwd()}")
    job = launcher.run("-n", 2, *mapped, CLIENT, "event", env=env).expect()
    assert "rank 1 heard hello from 0" in job.lines
    job = launcher.run("-n", 2, *mapped, mpi_program(), "init", "world", "finalize", env=env)
    assert job.expect().lines == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_a_shepherd_whose_accept_is_not_called_refuses_the_job(standalone: Launcher,
                                                               folder: Path) -> None:
    # The copy is laid out like the original, whose libraries may be named relative to it.
    programs = Path(shutil.copytree(BUILD / "bin", folder / "bin"))
    (folder / "lib").symlink_to(BUILD / "lib")
    # Once the exported name is spoiled, OpenPMIx gets the C library's accept.
    shepherd = programs / "rankd-shepherd"
    shepherd.write_bytes(shepherd.read_bytes().replace(b"\0accept\0", b"\0except\0"))
    for env, rank in (AT_ONCE, "touch ran"), ({}, f"{CLIENT} log && touch ran"):
        job = standalone.spawn(programs / "rankrun", "-n", 1, "sh", "-c", rank, env=env).finish()
        assert "cannot keep other users from the PMIx server" in job.expect(125).stderr
        assert not os.path.exists("ran")


def test_each_reply_is_followed_by_prompt_acknowledgements(standalone: Launcher) -> None:
    trace = ["strace", "--follow-forks", "--output-separately", "--output=calls", "--decode-fds",
             "--trace=writev,setsockopt"]
    standalone.run("-n", 1, CLIENT, "log", prefix=trace).expect()
    threads = [path.read_text() for path in Path().glob("calls.*")]
    [server] = [calls for calls in threads if "TCP_QUICKACK" in calls]
    replies = re.findall(r"^writev\(\d+<(?:TCP|socket).*\n(.*)", server, re.M)
    assert replies and all("TCP_QUICKACK, [1]" in next_call for next_call in replies)
