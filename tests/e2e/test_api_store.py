"""What the API does while the controller cannot write its store."""

import contextlib
import resource
from collections.abc import Iterator
from pathlib import Path

from harness import LIMIT, Site, wait_until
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
