"""Whatever one user does to a node, it goes on serving the others, and that user's own cancel."""

import contextlib
import fcntl
import os
import resource
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import LIMIT, SOURCE, Cluster, Gate, PersonalCluster, Site, need_root, wait_until
from harness.api import Api, spec

SLOW_UID = 61009
OTHER_UID = 61001
# The fields of wire.Request.
SUBMIT_JOB, WATCH_JOB, LIST_JOBS, LIST_NODES = 3, 5, 8, 12
# It never waits for the process, which therefore cannot be reaped.
TRACER = """
import ctypes, sys
PTRACE_SEIZE = 0x4206
print(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, int(sys.argv[1]), None, None), flush=True)
sys.stdin.read()
"""


def field(number: int, value: bytes) -> bytes:
    return bytes([number << 3 | 2, len(value)]) + value


def request(kind: int, body: bytes = b"") -> bytes:
    """A frame with a FromClient."""
    message = b"\x08\x01" + field(2, field(kind, body))
    return len(message).to_bytes(4, "little") + message


def watch(job: str) -> bytes:
    return request(WATCH_JOB, bytes([1 << 3, int(job)]))


def receive(client: socket.socket) -> bytes:
    """One frame."""
    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += (piece := client.recv(size - len(data)))
            assert piece, "rankd has closed the connection"
        return data

    return exactly(int.from_bytes(exactly(4), "little"))


class Clients(contextlib.ExitStack):
    """Connections to a node's socket, which stay open until close()."""

    def connect(self, cluster: Cluster, sent: bytes, uid: int | None = None) -> socket.socket:
        client = self.enter_context(socket.socket(socket.AF_UNIX))
        own = os.geteuid()
        os.seteuid(own if uid is None else uid)
        try:
            client.connect(str(cluster.socket))
        finally:
            os.seteuid(own)
        client.settimeout(LIMIT)
        if sent:
            client.sendall(sent)
        return client


@pytest.fixture
def clients() -> Iterator[Clients]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Clients() as opened:
        yield opened


@pytest.fixture
def node(site: Site) -> PersonalCluster:
    return site.cluster(1, topology="core:2 pu:1")


class SlowDirectory:
    """A user database that gives no answer for the user "slow" until answer()."""

    def __init__(self, folder: Path) -> None:
        self._library, self._asked = folder / "slow.so", folder / "asked"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self._library,
                        SOURCE / "tests/e2e/slow_directory.c"], check=True, timeout=LIMIT)
        self._lock = self._asked.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def serve(self, cluster: Cluster, daemon: str) -> None:
        cluster.kill(daemon)
        cluster.start_daemon(daemon, ["env", f"LD_PRELOAD={self._library}",
                                      f"DIRECTORY_LOCK={self._asked}"])
        cluster.up()

    def wait_until_asked(self) -> None:
        wait_until(self._asked.read_text, "a look-up")

    def answer(self) -> None:
        self._lock.close()


def test_a_slow_look_up_does_not_stop_a_node(site: Site, folder: Path, clients: Clients) -> None:
    hosts, directory = site.hosts(1), SlowDirectory(folder)
    directory.serve(hosts, "head")
    slow = clients.connect(hosts, request(LIST_NODES), SLOW_UID)
    directory.wait_until_asked()
    assert hosts.run("-n", 1, "hostname").expect().lines == ["n1"]
    assert b"n1" in receive(slow)


def test_a_slow_look_up_delays_no_other_user_of_the_api(node: PersonalCluster,
                                                        folder: Path) -> None:
    directory = SlowDirectory(folder)
    directory.serve(node, "controller")
    api = Api(node)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(api.CreateAllocation,
                           allocation={"user": "slow", "hosts": [{"name": "n1", "cpus": "0"}]})
        directory.wait_until_asked()
        assert api.wait(api.submit(spec("true"))).exit_code == 0 and not slow.done()
        directory.answer()
        slow.result()
    assert [each.user for each in api.ListAllocations().allocations] == ["slow"]


def test_a_users_flood_does_not_keep_others_waiting(site: Site, clients: Clients) -> None:
    hosts = site.hosts(1)
    receive(clients.connect(hosts, request(LIST_NODES), OTHER_UID))
    os.kill(hosts.pid("controller"), signal.SIGSTOP)
    flood = [clients.connect(hosts, request(LIST_JOBS) * 30, OTHER_UID) for _ in range(300)]
    assert b"too many of your requests" in receive(flood[-1])
    # Unlike a drain, a submission takes effect in its turn, and does not wait for the store first.
    job = field(1, field(1, b"overtaken")) + field(4, b"/")
    submission = clients.connect(hosts, request(SUBMIT_JOB, field(1, job)))
    # rankd reads this after the submission, and answers it alone.
    assert b"cannot read" in receive(clients.connect(hosts, bytes(4)))
    os.kill(hosts.pid("controller"), signal.SIGCONT)
    receive(submission)
    answers = [receive(client) for client in flood[:200] for _ in range(30)]
    assert not any(b"too many" in answer for answer in answers)
    assert sum(b"overtaken" not in answer for answer in answers) <= 16


def test_answers_that_are_not_read_cannot_fill_the_memory(node: PersonalCluster,
                                                          clients: Clients) -> None:
    job = node.detach("-n", 1, "true", *["x" * 100_000] * 10)
    node.ctl("wait", job).expect()
    hangups = select.poll()
    # Each stays under the limit of one connection.
    for _ in range(16):
        hangups.register(clients.connect(node, watch(job) * 25), select.POLLHUP)
    assert hangups.poll(LIMIT * 1000)
    assert node.run("-n", 1, "echo", "fine").expect().lines == ["fine"]


def test_control_commands_get_in_when_the_connections_are_taken(
        node: PersonalCluster, gate: Gate, clients: Clients) -> None:
    job = node.detach("-n", 1, gate)
    gate.wait_for(1)
    for _ in range(1024):
        receive(clients.connect(node, watch(job)))
    assert "already have 1024 connections" in node.run("-n", 1, "true").expect(125).stderr
    # More than the reserve holds.
    for _ in range(300):
        clients.connect(node, b"")
    for command in "nodes", "jobs", f"show {job}", f"signal {job} CONT", f"cancel {job}":
        node.ctl(*command.split()).expect()
    clients.close()
    node.ctl("wait", job).expect(128 + signal.SIGTERM)


def test_a_rankrun_gets_back_to_its_job_when_the_connections_are_taken(
        node: PersonalCluster, gate: Gate, clients: Clients) -> None:
    job = node.start("-n", 1, "sh", "-c", f"echo before; {gate}; echo after")
    job.wait_for_stdout("before")
    job.signal(signal.SIGSTOP)
    node.kill("n1")
    node.up()
    watching = watch(node.last_job())
    for _ in range(1024):
        receive(clients.connect(node, watching))
    job.signal(signal.SIGCONT)
    gate.open()
    assert job.finish().expect().stdout == "before\nafter\n"


def test_a_traced_shepherd_does_not_stop_its_node(node: PersonalCluster, gate: Gate) -> None:
    need_root("to trace a process that is not a child")
    job = node.start("-n", 1, gate)
    gate.wait_for(1)
    (shepherd,), number = node.shepherds("n1"), node.last_job()
    tracer = node.spawn(sys.executable, "-c", TRACER, shepherd.pid, stdin=subprocess.PIPE)
    tracer.wait_for_stdout("\n")
    assert tracer.stdout == "0\n" and tracer.process.stdin
    os.kill(shepherd.pid, signal.SIGKILL)
    # Without pidfds, nothing tells rankd of that death.
    node.ctl("cancel", "--force", number)
    assert "its shepherd" in job.finish().stderr
    assert node.run("-n", 1, "echo", "fine").expect().lines == ["fine"]
    tracer.process.stdin.close()
    tracer.finish().expect()
    wait_until(lambda: not Path(f"/proc/{shepherd.pid}").exists(), "rankd to reap it")
