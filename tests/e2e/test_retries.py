"""Spares, checks, the decisions between attempts, and the retries of detached jobs."""

import json
import os
import signal
from datetime import datetime
from pathlib import Path

import pytest

from harness import SOURCE, Cluster, Finished, Gate, Launcher, PersonalCluster, Site, wait_until
from harness.api import Api, refusal, spec
from harness.bare_hosts import BareHosts

ALL = ("--host", "n1,n2,n3,n4")


@pytest.fixture
def four(site: Site) -> PersonalCluster:
    """n1 to n4, with one core each."""
    return site.shared_cluster(4, topology="core:1 pu:1")


def failing_on(hosts: str) -> tuple[str, ...]:
    """A program that is killed on the hosts that match a shell pattern."""
    return ("--expand", "sh", "-c", f"case %{{host}} in {hosts}) kill -9 $$;; esac")


def of_attempts(job: Finished, field: str) -> list[object]:
    return [each.get(field) for each in job.report["attempts"]]


@pytest.mark.parametrize("hosts", [ALL, (), (*ALL, "--map-by", "seq")])
def test_a_spare_takes_the_place_of_a_host_that_fails_twice(four: Cluster,
                                                            hosts: tuple[str, ...]) -> None:
    job = four.run(*hosts, "--spares", 1, "--retries", 5, *failing_on("n1")).expect()
    assert job.column("host") == ["n4", "n2", "n3"]
    assert of_attempts(job, "hosts")[:2] == ["n[1-3]", "n[1-3]"]
    assert of_attempts(job, "spares") == ["n4", "n4", None]
    decision = ("n1 has been the cause twice, and is avoided from now on; running the job again; "
                "this is retry 2 of 5")
    assert of_attempts(job, "decision")[1] == decision
    assert decision in job.stderr and "n4 takes the place of n1" in job.stderr


def test_a_second_replacement_leaves_the_first_in_place(four: Cluster) -> None:
    work = "case $RANKD_ATTEMPT:%{host} in [01]:n2|[23]:n1) kill -9 $$;; esac"
    for hosts in ALL, ():
        job = four.run(*hosts, "--spares", 2, "--retries", 4, "--expand", "sh", "-c", work).expect()
        assert job.column("host") == ["n4", "n3"]


def test_a_job_does_not_shrink_to_avoid_a_host(four: Cluster) -> None:
    job = four.run("--host", "n1,n2", "--retries", 2, *failing_on("n2")).expect(137)
    assert of_attempts(job, "hosts") == 3 * ["n[1-2]"]
    assert "n2 has been the cause again, but no other host is left" in job.stderr
    job = four.run("--host", "n1,n2", "--retries", 1, "--check", "[ $RANKD_HOST = n1 ]", "true")
    assert of_attempts(job.expect(126), "hosts") == 2 * ["n[1-2]"]


def test_a_spare_takes_the_place_of_a_lost_host(site: Site, gate: Gate) -> None:
    cluster = site.cluster(4, "--silence-limit", 2, topology="core:1 pu:1")
    job = cluster.start("--retries", 1, "--spares", 1, gate)
    gate.wait_for(3)
    [shepherd] = cluster.shepherds("n2")
    cluster.kill("n2")
    os.kill(shepherd.pid, signal.SIGKILL)
    gate.wait_for(6)
    gate.open()
    assert job.finish().expect().column("host") == ["n1", "n4", "n3"]
    cluster.up()


def test_a_failure_that_follows_its_rank_ends_the_run(four: Cluster) -> None:
    job = four.run(*ALL, "--spares", 2, "--retries", 9, "sh", "-c", "exit $((RANKD_RANK * 3))")
    assert of_attempts(job.expect(3), "hosts") == ["n[1-2]", "n[1-2]", "n[1,3]"]
    assert "the failure has followed rank 1 from n2 to n3" in job.report["decision"]
    assert job.stderr.endswith(f"rankrun: {job.report['decision']}\n")


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_final_code_ends_the_run(standalone: Launcher, form: str) -> None:
    job = standalone.run("-n", 1, "--retries", 9, "--no-retry-on", "2,4-6", "--report", f"r.{form}",
                         "sh", "-c", "echo ran; exit $((3 + 2 * RANKD_ATTEMPT))", report=False)
    assert job.expect(5).lines == 2 * ["ran"] and "because exit code 5 is among" in job.stderr
    standalone.spawn(SOURCE / "tests/check_report.py", f"r.{form}").finish().expect()


def test_a_final_code_ends_only_its_task(standalone: Launcher) -> None:
    job = standalone.run("--array", "3-4", "--retries", 1, "--no-retry-on", 3, "sh", "-c",
                         "exit $RANKD_ITEM")
    assert [task["attempts"] for task in job.expect(3).report["tasks"]] == [1, 2]


def test_pauses_grow_and_a_waiting_job_gets_no_core_meanwhile(four: Cluster, gate: Gate) -> None:
    job = four.start("--host", "n1,n2", "--retries", 3, gate, "sh", "-c",
                     "[ $RANKD_RANK = 0 ] || [ $RANKD_ATTEMPT = 3 ]")
    gate.wait_for(2)
    waiter = four.detach("--host", "n1", "true")
    gate.open()
    done = job.finish().expect()
    assert "pausing for 0.5 s after 2 quick" in done.stderr and "for 1 s after 3" in done.stderr
    submitted, started = (datetime.fromisoformat(done.report[name])
                          for name in ("submit_time", "start_time"))
    assert (started - submitted).total_seconds() > 0.99
    four.ctl("wait", waiter).expect()
    assert four.show(waiter)["start_time"] > done.report["start_time"]


def test_no_other_job_gets_a_spare(four: Cluster, gate: Gate) -> None:
    job = four.start("--host", "n1,n2", "--spares", 1, "--retries", 1, gate)
    gate.wait_for(1)
    other = ("--host", "n2", "--if-busy", "fail", "true")
    assert "the reserve of job" in four.run(*other).expect(125).stderr
    gate.open()
    job.finish().expect()
    four.run(*other).expect()


def test_hosts_that_fail_the_check_are_replaced_before_any_rank_runs(four: Cluster) -> None:
    check = 'case $RANKD_HOST in n[12]) echo noise; echo "no $PART" >&2; exit 7;; esac'
    job = four.run(*ALL, "--spares", 2, "--check", check, "-x", "PART=GPU", "printenv",
                   "RANKD_ATTEMPT").expect()
    assert job.lines == ["1", "1"] and job.column("host") == ["n3", "n4"]
    assert "its host failed the check: it exited with code 7: no GPU" in job.stderr
    assert "n[1-2] failed the check; running the job again; this does not count" in job.stderr
    assert job.report["attempts"][0]["cause"]["failed_check"]


def test_an_unused_host_replaces_one_that_fails_the_check(four: Cluster, steps: Path) -> None:
    job = four.run("-n", 3, "--check", "[ $RANKD_HOST != n2 ]", "sh", "-c",
                   f"echo $RANKD_ATTEMPT; exec {steps} init world finalize").expect()
    assert job.column("host") == ["n1", "n4", "n3"]
    assert job.lines.count("1") == job.stdout.count("size=3") == 3 and len(job.lines) == 6


def test_a_check_that_hangs_has_failed(standalone: Launcher) -> None:
    job = standalone.run("--check", "sleep 600 & sleep 600", "--check-timeout", "0.2", "echo", 1)
    assert not job.expect(126).out and "it was still running after 0.2 s" in job.stderr
    assert "failed the check, and no other host is left" in job.report["decision"]


def test_a_job_can_be_stopped_during_its_check(launcher: Launcher, gate: Gate) -> None:
    job = launcher.start("-n", 1, "--check", f"RANKD_RANK=0 {gate}", "echo", "ran")
    gate.wait_for(1)
    job.signal(signal.SIGTERM)
    assert not job.finish().expect(143).out


def test_a_jobs_own_daemons_have_spares_too(site: Site) -> None:
    with BareHosts(site.folder(), 3) as shell:
        job = shell.run("--rsh", "rsh", "-H", "n1:1,n2:1,n3:1", "--spares", 1, "--check",
                        "[ $(hostname) != n1 ]", "sh", "-c", "echo $RANKD_RANK $(hostname)")
        assert job.expect().lines == ["0 n3", "1 n2"]


@pytest.mark.parametrize("options, message", [
    (("--spares", "1"), "add --retries"),
    (("--retries", "1", "--no-retry-on", "0"), '"0"'),
    (("--retries", "1", "--no-retry-on", "9-3"), '"9-3"'),
    (("--retries", "1", "--spares", "4"), "with 4 spares there is no host left"),
    (("--check-timeout", "1"), "is for --check"),
    (("--array", "1", "--check", "true"), "not for a sweep")])
def test_bad_requests_are_refused(four: Cluster, options: tuple[str, ...], message: str) -> None:
    assert message in four.run(*options, "true", report=False).expect(125).stderr


def test_rankctl_follows_a_detached_job_through_its_attempts(four: Cluster) -> None:
    first = four.detach("--host", "n1,n2", "--spares", 1, "--retries", 2, "-x", "WORD=kept", "sh",
                        "-c", "echo $WORD $RANKD_ATTEMPT; [ $RANKD_ATTEMPT = 2 ]")
    attached = four.ctl("attach", first).expect()
    assert attached.lines == ["kept 0", "kept 1", "kept 2"] and "retry 2 of 2" in attached.stderr
    attempts = json.loads(four.ctl("wait", "--json", first).expect().out)["attempts"]
    assert [each["hosts"] for each in attempts] == ["n1", "n1", "n2"]
    assert four.show(first)["next_job"] == attempts[1]["job"]


def test_a_detached_job_is_retried_across_a_restart_of_the_controller(site: Site,
                                                                      gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    first = cluster.detach("--retries", 1, "-x", "WORD=kept", gate, "sh", "-c",
                           "echo $WORD; [ $RANKD_ATTEMPT = 1 ]")
    gate.wait_for(1)
    cluster.kill("controller")
    gate.open()
    cluster.up()
    assert cluster.ctl("attach", first).expect().lines == ["kept", "kept"]


def test_a_cancellation_while_a_failed_attempt_stops_ends_the_run(four: Cluster,
                                                                  gate: Gate) -> None:
    work = f"""[ $RANKD_RANK = 1 ] && trap '' TERM && touch ready && exec {gate}
        until [ -e ready ]; do sleep 0.01; done; kill -9 $$"""
    first = four.detach("-n", 2, "--retries", 5, "sh", "-c", work)
    wait_until(lambda: four.show(first)["state"] == "stopping", "the job to be stopped")
    four.ctl("cancel", first).expect()
    gate.open()
    four.ctl("wait", first).expect(137)
    assert four.last_job() == first


def test_the_api_retries_and_cancels_a_run_by_its_first_job(four: PersonalCluster,
                                                            gate: Gate) -> None:
    api = Api(four)
    first = api.submit(spec("/bin/sh", "-c", f"[ $RANKD_ATTEMPT = 1 ] && exec {gate}",
                            environment=[b"PATH=/usr/bin"], restarts={"retries": 5}))
    failed = api.wait(first)
    assert failed.exit_code == 1 and failed.retry_decision.endswith("retry 1 of 5")
    gate.wait_for(1)
    api.CancelJob(job=first)
    last = api.wait(failed.next_job)
    assert (last.exit_code, last.next_job) == (143, 0)
    assert refusal(api.submit, spec("true", restarts={"retries": 10_001})).startswith(
        "INVALID_ARGUMENT: a job may have at most 10000 retries")
