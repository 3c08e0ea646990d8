"""Clients that misbehave on rankd's socket are turned away, and no job notices."""

import contextlib
import random
import resource
import socket
import struct
from collections.abc import Iterator

import pytest

from harness import LIMIT, Gate, PersonalCluster

# FromClient { version: 1 request { list_nodes {} } }
LIST_NODES = bytes.fromhex("0801 1202 6200")


def frame(body: bytes) -> bytes:
    return struct.pack("<I", len(body)) + body


@pytest.fixture(autouse=True)
def undisturbed_job(cluster: PersonalCluster, gate: Gate) -> Iterator[None]:
    pid = cluster.pid("n1")
    job = cluster.start("-n", 2, "-ppn", 1, gate, "echo", "fine")
    gate.wait_for(2)
    yield
    gate.open()
    done = job.finish().expect()
    assert (done.lines, done.stderr) == (["fine"] * 2, "")
    assert cluster.run("-n", 1, "true").code == 0 and cluster.pid("n1") == pid


def connect(cluster: PersonalCluster) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(cluster.socket))
    client.settimeout(LIMIT)
    return client


def last_words(client: socket.socket) -> bytes:
    """Everything until rankd closes the connection."""
    heard = b""
    with client, contextlib.suppress(ConnectionResetError):
        while piece := client.recv(1 << 16):
            heard += piece
    return heard


@pytest.mark.parametrize(("sent", "answer"), [
    (frame(b"\xff" * 16), b"cannot read that message"),
    (frame(b""), b"cannot read that message"),
    (frame(b"\x08\x63" + LIST_NODES[2:]), b"this client 99"),
    (struct.pack("<I", 0xFFFF_FFFF), b""),
    (b"GET / HTTP/1.1\r\n\r\n", b""),
], ids=["malformed", "empty", "newer", "oversized", "http"])
def test_a_bad_message_ends_the_connection(cluster: PersonalCluster, sent: bytes,
                                           answer: bytes) -> None:
    client = connect(cluster)
    client.sendall(sent)
    heard = last_words(client)
    assert answer in heard and b"idle" not in heard


def test_random_requests_are_answered_or_refused(cluster: PersonalCluster) -> None:
    dice = random.Random(1)
    for kind in list(range(1, 16)) * 10:
        # Fields with small numbers and odd values, none of them the number of the running job.
        body = b"".join(dice.choice([bytes([field << 3, 127]), bytes([field << 3 | 2, 0])])
                        for field in dice.sample(range(1, 5), dice.randrange(4)))
        request = bytes([kind << 3 | 2, len(body)]) + body
        with connect(cluster) as client:
            client.sendall(frame(b"\x08\x01\x12" + bytes([len(request)]) + request))
            assert client.recv(1 << 16)


def test_idle_and_unfinished_connections_are_closed(cluster: PersonalCluster) -> None:
    silent, unfinished = connect(cluster), connect(cluster)
    unfinished.sendall(frame(LIST_NODES)[:-1])
    assert b"idle" in last_words(silent) and b"idle" in last_words(unfinished)


def test_a_flood_of_requests_is_cut_off(cluster: PersonalCluster) -> None:
    client = connect(cluster)
    client.sendall(frame(LIST_NODES) * 1000)
    assert b"too many requests" in last_words(client)


def test_a_flood_of_connections_is_cut_off(cluster: PersonalCluster) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(cluster)) for _ in range(1100)]
        assert b"already have 1024 connections" in last_words(clients[-1])
        clients[0].sendall(frame(LIST_NODES))
        assert b"n2" in clients[0].recv(1 << 16)


def test_unfinished_requests_cannot_fill_the_memory(cluster: PersonalCluster) -> None:
    with connect(cluster) as first, connect(cluster) as second:
        for client in first, second:
            client.sendall(struct.pack("<I", 100 << 20))
        with pytest.raises(ConnectionError):
            for client in [first, second] * 90:
                client.sendall(bytes(1 << 20))
        assert b"too much of rankd's memory" in last_words(client)
