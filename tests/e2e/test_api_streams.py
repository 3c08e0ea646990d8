"""WatchCluster and WatchOutput."""

import itertools
from collections.abc import Iterator
from typing import Any

import pytest

from harness import Gate, PersonalCluster, Site, wait_until
from harness.api import Api, refusal, spec, word
from harness.cluster import CONTROLLER


@pytest.fixture
def cluster(site: Site) -> PersonalCluster:
    return site.cluster(2, "--silence-limit", 3, topology="core:2 pu:1")


def describe(event: Any) -> str:
    kind = event.WhichOneof("kind")
    subject = getattr(event, kind)
    if kind == "job":
        return f"job {subject.job} {word(subject, 'state')[10:].lower()}"
    if kind == "node":
        return f"{subject.name} {word(subject, 'state')[11:].lower()} {subject.drain_reason}"
    return f"{kind} {getattr(subject, 'id', subject)}"


def until(events: Iterator[Any], last: str) -> list[Any]:
    taken = [next(events)]
    while describe(taken[-1]) != last:
        taken.append(next(events))
    return taken


def test_one_stream_has_jobs_nodes_and_allocations(cluster: PersonalCluster, gate: Gate) -> None:
    api = Api(cluster)
    events = api.WatchCluster()
    begun = next(events)
    assert begun.begun
    own = api.allocate({"name": "n1", "cpus": "0"})
    api.submit(spec(gate, labels={"step": "one"}), allocation=own)
    api.submit(spec("false"), allocation=own)
    gate.open()
    api.wait(2)
    api.ResizeAllocation(allocation=own, hosts=[{"name": "n1"}])
    api.ReleaseAllocation(allocation=own)
    api.DrainNodes(hosts="n2", reason="fan")
    cluster.kill("n2")
    seen = until(events, "n2 down fan")
    api.ForgetNodes(hosts="n2")
    seen += until(events, "forgotten_node n2")
    assert list(map(describe, seen)) == [
        "allocation 1", "job 1 running", "job 2 waiting", "job 1 ended", "job 2 running",
        "job 2 ended", "allocation 1", "released_allocation 1", "n2 up fan", "n2 silent fan",
        "n2 down fan", "forgotten_node n2"]
    assert [event.offset - begun.offset for event in seen] == list(range(1, len(seen) + 1))
    assert dict(seen[3].job.labels) == {"step": "one"} and seen[5].job.exit_code == 1
    assert seen[5].job.allocation == own and seen[6].allocation.hosts[0].cpus == "0-1"

    cluster.restart(CONTROLLER)
    resumed = Api(cluster).WatchCluster(offset=seen[4].offset)
    assert list(itertools.islice(resumed, len(seen) - 4)) == seen[4:]


def test_an_offset_that_has_expired_is_an_error(cluster: PersonalCluster) -> None:
    cluster.restart(CONTROLLER, history_events=3)
    api = Api(cluster)
    first = next(api.WatchCluster()).offset
    for _ in range(2):
        api.wait(api.submit(spec("true")))
    assert refusal(api.WatchCluster, offset=first + 1).startswith(
        f"OUT_OF_RANGE: offset {first + 1} has expired, and the newest is {first + 4};")
    assert describe(next(api.WatchCluster(offset=first + 2))) == "job 1 ended"
    assert "is not from this store" in refusal(api.WatchCluster, offset=2**64 - 1)


def data_of(messages: Any) -> dict[int, bytes]:
    by_rank: dict[int, bytes] = {}
    for output in (output for message in messages for output in message.output):
        by_rank[output.rank] = by_rank.get(output.rank, b"") + output.data
    return by_rank


def test_output_comes_from_every_node_as_written(cluster: PersonalCluster, site: Site) -> None:
    api = Api(cluster)
    first, second = site.gate(), site.gate()
    api.submit(spec(first, size=4))
    job = api.submit(spec("sh", "-c", f"echo early; {second}; seq 1500000", size=4))
    stream = api.WatchOutput(job=job)
    first.open()
    early = [next(stream)]
    while len(data_of(early)) < 4:
        early.append(next(stream))
    assert data_of(early) == dict.fromkeys(range(4), b"early\n")
    cluster.restart("n2")
    second.open()
    numbers = "".join(f"{number}\n" for number in range(1, 1500001)).encode()
    assert data_of(stream) == dict.fromkeys(range(4), numbers)
    offsets = {message.node: message.next_offset for message in early}
    assert data_of(api.WatchOutput(job=job, offsets=offsets)) == dict.fromkeys(range(4), numbers)


def test_a_watch_of_output_always_ends(cluster: PersonalCluster, gate: Gate) -> None:
    api = Api(cluster)
    job = api.submit(spec("printenv", "RANKD_HOST", size=4))
    api.wait(job)
    assert refusal(api.WatchOutput, job=9).startswith("NOT_FOUND")
    assert refusal(api.WatchOutput, job=job, offsets={2: 0}).startswith("INVALID_ARGUMENT")
    attached = cluster.start("-n", 4, gate)
    gate.wait_for(4)
    assert "is not detached" in refusal(api.WatchOutput, job=job + 1)
    never = api.submit(spec("true"))
    stream = api.WatchOutput(job=never)
    api.CancelJob(job=never)
    assert not list(stream)
    gate.open()
    attached.finish().expect()
    cluster.kill("n2")
    wait_until(lambda: cluster.nodes()["n2"]["state"] == "silent", "n2 to be missed")
    stream = api.WatchOutput(job=job)
    assert data_of([next(stream)]) == {0: b"n1\n", 1: b"n1\n"}
    assert refusal(next, stream) == "FAILED_PRECONDITION: n2, which holds this output, is down"
