"""What the API does while the controller cannot write its store."""

import contextlib
import resource
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from harness import LIMIT, Gate, Json, Site, wait_until
from harness.api import Api, needs_grpc_protos, refusal, spec, word

# The health service's answer, as it is on the wire.
SERVING = b"\x08\x01"


@contextlib.contextmanager
def unwritable_store(api: Api) -> Iterator[None]:
    pid = api.cluster.pid("controller")
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    check_health = api.channel.unary_unary("/grpc.health.v1.Health/Check")
    wait_until(lambda: check_health(b"", timeout=LIMIT) == SERVING, "the store to recover")


def test_a_job_that_is_refused_never_runs(site: Site) -> None:
    api = Api(site.cluster(1, topology="core:1 pu:1"))
    with unwritable_store(api):
        assert "cannot write its store" in refusal(api.submit, spec("touch", "ran"))
    with unwritable_store(api):
        refused = api.cluster.run("--detach", "-n", 1, "touch", "ran", report=False).expect(125)
        assert "cannot write its store" in refused.stderr
    # There is one core, so this would come after them.
    job = api.submit(spec("true"))
    assert api.wait(job).exit_code == 0
    assert [summary.job for summary in api.ListJobs().jobs] == [job]
    assert not Path("ran").exists()


@needs_grpc_protos
def test_a_watch_of_the_health_follows_the_store(site: Site) -> None:
    api = Api(site.cluster(1, topology="core:1 pu:1"))
    unknown = api.call("grpc.health.v1.Health", "Watch", {"service": "other"})
    assert word(next(unknown), "status") == "SERVICE_UNKNOWN"
    watch = api.call("grpc.health.v1.Health", "Watch", {})
    assert word(next(watch), "status") == "SERVING"
    with unwritable_store(api):
        refusal(api.submit, spec("true"))
        assert word(next(watch), "status") == "NOT_SERVING"
    assert word(next(watch), "status") == "SERVING"


def test_a_request_that_is_refused_has_no_effect(site: Site, gate: Gate) -> None:
    api = Api(site.cluster(2, topology="core:2 pu:1"))
    allocation = api.allocate({"name": "n1", "cpus": "0"})
    job = api.submit(spec(gate), allocation=allocation)
    wait_until(lambda: all(rank.get("pid") for rank in api.cluster.show(str(job))["ranks"]),
               "its start")
    before = api.ListNodes(), api.ListAllocations()
    # Each is the first to find that the store cannot be written.
    calls: Json = {"CancelJob": {"job": job}, "SignalJob": {"job": job, "signal": 9},
                   "CreateAllocation": {"allocation": {"hosts": [{"name": "n2"}]}},
                   "ReleaseAllocation": {"allocation": allocation}}
    for method, fields in calls.items():
        with unwritable_store(api):
            assert "cannot write its store" in refusal(getattr(api, method), **fields)
    with unwritable_store(api):
        assert "cannot write its store" in api.cluster.ctl("drain", "n2").expect(125).stderr
    assert (api.ListNodes(), api.ListAllocations()) == before
    gate.open()
    assert api.wait(job).exit_code == 0


def test_a_request_whose_own_commit_fails_is_answered_when_that_succeeds(site: Site) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    with contextlib.closing(sqlite3.connect(cluster.state_dir("controller") / "rankctld.db")) as db:
        db.execute("CREATE TRIGGER t BEFORE UPDATE ON nodes BEGIN SELECT RAISE(ABORT, 'no'); END")
        drain = cluster.spawn("rankctl", "drain", "n1", "--reason", "a fan")
        cluster.wait_for_log("cannot store jobs")
        db.execute("DROP TRIGGER t")
    drain.finish().expect()
    assert cluster.nodes()["n1"]["drain_reason"] == "a fan"
