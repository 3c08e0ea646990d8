"""Retiring nodes, with ForgetNodes and `rankctl forget`."""

from harness import Gate, Site, wait_until
from harness.api import Api, refusal, restart, spec, word


def names(api: Api) -> list[str]:
    return [node.name for node in api.ListNodes().nodes]


def stop(api: Api, name: str) -> None:
    api.cluster.kill(name)
    wait_until(lambda: api.cluster.nodes()[name]["state"] == "silent", "the node's silence")


def test_a_forgotten_node_stays_gone_and_its_jobs_stay_on_record(site: Site) -> None:
    api = Api(site.cluster(2, topology="core:1 pu:1"))
    job = api.submit(spec("echo", "hello", size=2))
    api.wait(job)
    api.DrainNodes(hosts="n2")
    stop(api, "n2")
    api.cluster.ctl("forget", "n2,n2").expect()
    assert names(api) == ["n1"]
    assert "has no node n2" in api.cluster.ctl("forget", "n2").expect(125).stderr
    assert [rank.host for rank in api.ListRanks(job=job).ranks] == ["n1", "n2"]
    assert refusal(api.ReadOutput, job=job, node=1).startswith("NOT_FOUND: n2, which held")

    api = restart(api.cluster)
    assert "1 nodes and 0 unfinished jobs" in api.cluster.file("controller", "log").read_text()
    # That has started its rankd again too.
    assert [node.drained for node in api.ListNodes().nodes] == [False, False]
    assert api.wait(api.submit(spec("true", size=2))).exit_code == 0


def test_a_node_that_is_up_or_in_use_is_not_forgotten(site: Site, gate: Gate) -> None:
    api = Api(site.cluster(3, topology="core:1 pu:1"))
    allocation = api.allocate({"name": "n3"})
    job = api.submit(spec("sh", "-c", f"[ $RANKD_RANK = 1 ] || exec {gate}", size=2))
    gate.wait_for(1)
    next(event for event in api.WatchJob(job=job) if event.progress.done)
    stop(api, "n2")
    stop(api, "n3")
    for host, reason in [("n1", "n1 is up"), ("n2", f"job {job} still involves n2"),
                         ("n3", f"n3 is in allocation {allocation}")]:
        assert refusal(api.ForgetNodes, hosts=host).startswith(f"FAILED_PRECONDITION: {reason}")

    gate.open()
    assert word(api.wait(job), "stop_reason") == "STOP_REASON_NONE"
    assert refusal(api.ForgetNodes, hosts="n[2-3]").startswith("FAILED_PRECONDITION")
    assert names(api) == ["n1", "n2", "n3"]
    api.ReleaseAllocation(allocation=allocation)
    api.ForgetNodes(hosts="n[2-3]")
    assert names(api) == ["n1"]
