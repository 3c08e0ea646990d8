"""Finding jobs again, by name, user, state and time."""

import time

from harness import Gate, Launcher, Site
from harness.stacks import ctl


def test_filters_and_several_jobs(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    failed = cluster.detach("--name", "night-1", "-n", 1, "sh", "-c", "exit 3")
    fine = cluster.detach("--name", "night-2", "-n", 1, "true")
    running, waiting = (cluster.detach("--name", "day\x1b", "-n", 1, gate) for _ in range(2))
    gate.wait_for(1)

    def listed(*options: str) -> list[str]:
        return [job["job"] for job in cluster.jobs(*options)]

    tomorrow = time.strftime("%Y-%m-%d", time.localtime(time.time() + 2 * 86400))
    assert listed("--name", "night-*") == [failed, fine] and listed("--name", "night") == []
    assert listed("--state", "failed,waiting") == [failed, waiting]
    assert listed("--user", "nobody") == listed("--until", "1h") == []
    assert listed("--since", tomorrow) == []
    assert listed("--since", "1h", "--until", tomorrow, "--state", "running") == [running]
    assert "neither a time ago" in cluster.ctl("jobs", "--since", "noon").expect(125).stderr
    assert "[day\\x1b]" in cluster.ctl("jobs").stdout and cluster.show(fine)["name"] == "night-2"

    assert f"job {failed}: rank 0" in cluster.ctl("wait", fine, failed).expect(3).stderr
    cluster.ctl("wait", "night-2").expect()
    assert 'is named "night-1"' in cluster.ctl("cancel", "night-1").expect(125).stderr
    cluster.ctl("cancel").expect(125)
    cluster.ctl("cancel", "day*").expect()
    cluster.ctl("wait", "--name", "day*").expect(143)
    assert len(gate.arrivals()) == 1


def test_runs_without_a_cluster_by_name(standalone: Launcher, gate: Gate) -> None:
    runs = [standalone.start("--name", "pair", "-n", 1, gate) for _ in range(2)]
    gate.wait_for(2)
    ctl(standalone, "cancel", "pair").expect()
    for run in runs:
        run.finish().expect(143)
