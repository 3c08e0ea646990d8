"""A detached job runs on without rankrun, and rankctl follows and steers it."""

import signal

from harness import Cluster, Gate, Running, product


def follow(cluster: Cluster, *args: str) -> Running:
    return cluster.spawn(product("rankctl"), *args)


def test_attach_follows_the_output_from_its_start(cluster: Cluster, gate: Gate) -> None:
    job = cluster.detach("-ppn", 1, "sh", "-c",
                         f"cat; echo early; {gate}; echo late >&2; exit $((RANKD_RANK * 4))",
                         input=b"never read\n")
    gate.wait_for(2)
    assert cluster.jobs("--active")[0]["detached"]
    attached, waiting = follow(cluster, "attach", job, "--tag-output"), follow(cluster, "wait", job)
    attached.wait_for_stdout("early", 2)
    assert waiting.is_running()
    gate.open()
    seen = attached.finish().expect(4)
    assert seen.lines == ["[1,0]<stdout>:early", "[1,1]<stdout>:early"]
    assert seen.stderr.count("<stderr>:late") == 2
    waiting.finish().expect(4)
    assert cluster.ctl("attach", job).expect(4).lines == ["early", "early"]


def test_spool_keeps_every_line_in_order(cluster: Cluster) -> None:
    job = cluster.detach("-H", "n2", "seq", 1_000_000)
    cluster.ctl("wait", job).expect()
    numbers = cluster.ctl("attach", job).expect().out.split()
    assert list(map(int, numbers)) == list(range(1, 1_000_001))


def test_leaving_attach_leaves_the_job(cluster: Cluster, gate: Gate) -> None:
    job = cluster.detach("-ppn", 1, "sh", "-c", f"echo up; {gate}")
    attached = follow(cluster, "attach", job)
    attached.wait_for_stdout("up", 2)
    attached.signal(signal.SIGINT)
    attached.finish()
    gate.open()
    cluster.ctl("wait", job).expect()


def test_signal_leaves_the_job_to_run(cluster: Cluster, gate: Gate) -> None:
    job = cluster.detach("-ppn", 1, "sh", "-c", f"""trap 'echo got' USR1
        (trap '' USR1; exec {gate}) & until wait $!; do :; done""")
    gate.wait_for(2)
    cluster.ctl("signal", job, "USR1").expect()
    attached = follow(cluster, "attach", job)
    attached.wait_for_stdout("got", 2)
    gate.open()
    attached.finish().expect()


def test_cancel(cluster: Cluster, gate: Gate) -> None:
    job = cluster.detach("-ppn", 1, gate)
    gate.wait_for(2)
    cluster.ctl("cancel", job).expect()
    cluster.ctl("wait", job).expect(143)
    assert cluster.show(job)["stop_reason"] == "cancelled"


def test_forced_cancel_of_an_attached_job(cluster: Cluster, gate: Gate) -> None:
    running = cluster.start("-ppn", 1, "--grace", 600, "sh", "-c", f"trap '' TERM; exec {gate}")
    gate.wait_for(2)
    cluster.ctl("cancel", "--force", cluster.last_job()).expect()
    job = running.finish().expect(137)
    assert "cancelled" in job.stderr


def test_timeout_needs_no_rankrun(cluster: Cluster) -> None:
    cluster.ctl("wait", cluster.detach("-ppn", 1, "--timeout", 0.2, "sleep", 600)).expect(124)


def test_unknown_job(cluster: Cluster) -> None:
    for command in "show", "wait", "attach", "cancel":
        assert "987654" in cluster.ctl(command, 987654).expect(125).stderr
