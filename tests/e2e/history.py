"""A controller applies its limits on history once a minute, so this has the CTest label "soak"."""

from harness import LIMIT, Site, wait_until
from harness.api import restart, spec


def test_a_running_controller_forgets_old_jobs(site: Site) -> None:
    api = restart(site.cluster(1, topology="core:2 pu:1"), history_jobs=2)
    for _ in range(5):
        api.wait(api.submit(spec("true")))
    wait_until(lambda: [job.job for job in api.ListJobs().jobs] == [5, 4], "jobs 1 to 3 to go",
               limit=60 + LIMIT)
    assert "there is no job 3" in api.cluster.ctl("show", 3).expect(125).stderr
