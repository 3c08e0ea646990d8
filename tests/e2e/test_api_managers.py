"""Labels and filters, allocations that change or run out, and callers that only read."""

import json
import time

import pytest

from harness import Cluster, Gate, Json, Site, wait_until
from harness.api import Api, controller_address, open_channel, refusal, spec, word
from harness.cluster import CONTROLLER


@pytest.fixture
def api(site: Site) -> Api:
    return Api(site.cluster(2, topology="core:4 pu:1"))


def held(cluster: Cluster) -> dict[str, str]:
    return {host["name"]: host["cpus"] for allocation in
            json.loads(cluster.ctl("allocations", "--json").expect().out)["allocations"]
            for host in allocation["hosts"]}


def test_listings_select_by_labels_and_more(api: Api, gate: Gate) -> None:
    def jobs(**filters: object) -> list[int]:
        page = api.ListJobs(page_size=2, **filters)
        rest = page.next_page_token and jobs(**filters | {"page_token": page.next_page_token})
        return [*(summary.job for summary in page.jobs), *(rest or [])]

    own = api.CreateAllocation(allocation={"hosts": [{"name": "n2"}], "labels": {"q": "a\nb"}})
    api.allocate({"name": "n1", "cpus": "3"})
    for number in range(1, 8):
        api.wait(api.submit(spec("true", name=f"j{number % 2}", labels={"third": str(number % 3)})))
    api.submit(spec(gate, labels={"third": "1", "q": ""}), allocation=own.allocation)
    assert jobs(labels={"third": "1"}) == [8, 7, 4, 1]
    assert jobs(labels={"third": "1"}, name="j1", allocation=0) == [7, 1]
    assert jobs(labels={"q": ""}) == jobs(states=["JOB_STATE_RUNNING"]) == jobs(allocation=1) == [8]
    assert jobs(user="nobody") == [] and len(jobs(user=api.GetJob(job=1).summary.user)) == 8
    assert [each.id for each in api.ListAllocations(labels={"q": "a\nb"}).allocations] == [1]
    assert not api.ListAllocations(user="nobody").allocations
    api.DrainNodes(hosts="n1")
    cases: list[tuple[Json, list[str]]] = [
        ({"hosts": "n[2-9]"}, ["n2"]), ({"drained": True}, ["n1"]), ({"drained": False}, ["n2"]),
        ({"states": ["NODE_STATE_DOWN"]}, [])]
    for filters, names in cases:
        assert [node.name for node in api.ListNodes(**filters).nodes] == names
    assert [job["job"] for job in api.cluster.jobs("--label", "third=0")] == ["3", "6"]
    table = api.cluster.ctl("allocations", "--label", "q=a\nb").expect().stdout.splitlines()
    assert len(table) == 2 and table[1].split()[2:] == ["n2", "0-3", "-", "-", r"q=a\nb"]
    for labels in {"": "x"}, {"k": "v" * 256}, {str(key): "" for key in range(33)}:
        assert refusal(api.submit, spec("true", labels=labels)).startswith("INVALID_ARGUMENT")
    assert refusal(api.ListJobs, states=[9]).startswith("INVALID_ARGUMENT")
    gate.open()


def test_an_allocation_grows_and_shrinks_around_its_jobs(api: Api, gate: Gate) -> None:
    own = api.allocate({"name": "n1", "cpus": "0"})
    api.allocate({"name": "n1", "cpus": "3"})
    first = api.submit(spec(gate), allocation=own)
    second = api.submit(spec(gate), allocation=own)
    assert api.state(second) == "JOB_STATE_WAITING"
    both = [{"name": "n2"}, {"name": "n1"}]
    assert refusal(api.ResizeAllocation, allocation=own, hosts=both) == (
        "FAILED_PRECONDITION: host n1: allocation 2 holds CPUs 3")
    api.ReleaseAllocation(allocation=2)
    assert held(api.cluster) == {"n1": "0"}

    # What it has on a drained node may stay.
    api.DrainNodes(hosts="n1")
    api.ResizeAllocation(allocation=own, hosts=[{"name": "n1", "cpus": "0"}, {"name": "n2"}])
    gate.wait_for(2)
    assert api.GetJob(job=second).summary.hosts == "n2"
    assert refusal(api.ResizeAllocation, allocation=own, hosts=[{"name": "n2"}]) == (
        f"FAILED_PRECONDITION: job {first} runs on the part of n1 that would be given up")
    api.ResizeAllocation(allocation=own, hosts=[{"name": "n2", "cpus": "0"}], cancel_jobs=True)
    assert api.wait(first).message == "allocation 1 was shrunk"
    api.cluster.restart(CONTROLLER)
    api = Api(api.cluster)
    assert held(api.cluster) == {"n2": "0"} and api.state(second) == "JOB_STATE_RUNNING"
    outside = api.cluster.run("--host", "n2:3", "-n", 3, "printenv", "RANKD_CPUS").expect()
    assert outside.lines == ["1", "2", "3"]
    assert refusal(api.ResizeAllocation, allocation=own).startswith("INVALID_ARGUMENT")
    assert refusal(api.ResizeAllocation, allocation=2).startswith("NOT_FOUND")
    gate.open()


def test_a_dead_managers_cores_come_back(api: Api, gate: Gate) -> None:
    lease = {"hosts": [{"name": "n1"}], "lease_ms": 2000}
    own = api.CreateAllocation(allocation=lease).allocation
    job = api.submit(spec(gate), allocation=own)
    first_end = api.ListAllocations().allocations[0].expiry_ns
    wait_until(lambda: api.RenewAllocation(allocation=own).expiry_ns > first_end + 2.5e9,
               "the lease to outlast its first term")
    # The time without a controller does not count.
    last_end = api.RenewAllocation(allocation=own).expiry_ns
    api.cluster.kill(CONTROLLER)
    wait_until(lambda: time.time_ns() > last_end, "the term to pass")
    api.cluster.start_daemon(CONTROLLER)
    api = Api(api.cluster)
    api.cluster.wait_for_log("listening on", count=2)
    assert api.RenewAllocation(allocation=own).expiry_ns > last_end
    result = api.wait(job)
    assert result.message == "the lease of allocation 1 ran out"
    assert word(result, "stop_reason") == "STOP_REASON_CANCELLED" and not held(api.cluster)
    assert refusal(api.RenewAllocation, allocation=own).startswith("NOT_FOUND")


def test_a_read_only_certificate_changes_nothing_and_sees_no_secret(api: Api) -> None:
    job = api.submit(spec("true", environment=[b"TOKEN=secret"]))
    api.wait(job)
    api.cluster.ctl("certs", "--dir", api.cluster.dir / "certs", "--read-only", "wall").expect()
    keys = api.cluster.dir / "certs/read-only/wall"
    api.channel = open_channel(controller_address(api.cluster), keys / "authority.pem",
                               keys / "read-only.pem")
    allowed = {"ListJobs": {}, "ListNodes": {}, "ListAllocations": {}, "ListUsage": {},
               "GetJob": {"job": job}, "ListRanks": {"job": job}}
    for name, fields in allowed.items():
        assert b"secret" not in getattr(api, name)(**fields).SerializeToString()
    assert next(api.WatchCluster(offset=1)).node.name
    others = set(api.methods()) - {*allowed, "WatchCluster"}
    assert len(others) >= 15
    for name in others:
        assert refusal(getattr(api, name)).startswith("PERMISSION_DENIED"), name
    assert "of the read-only caller wall" in api.cluster.log()
