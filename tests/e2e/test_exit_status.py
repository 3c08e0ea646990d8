"""docs/reference/exit-status.md, line by line."""

import json
import os
import re
import signal
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness import (LIMIT, Cluster, Finished, Gate, Launcher, Site, mpi_program, need_root,
                     wait_until)

# A job that waited out this grace period would exceed the harness's time limit, and fail its test.
ENDS_AT_ONCE = ("--grace", "1h")


def exiting_with(*codes: int) -> list[str]:
    return ["sh", "-c", 'shift $RANKD_RANK; exit $1', "sh", *map(str, codes)]


def cause_of(job: Finished) -> tuple[int, str]:
    return job.report["cause"]["rank"], job.report["cause"]["outcome"]


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def seconds_after_cause(job: Finished) -> float:
    return seconds_between(job.report["cause"]["end_time"], job.report["end_time"])


def wait_until_shown(cluster: Cluster, pattern: str) -> None:
    """`rankctl show` tells at once what rankrun says only after a while."""
    job = cluster.last_job()
    wait_until(lambda: re.search(pattern, cluster.ctl("show", job).expect().stdout), pattern)


def test_default_is_the_lowest_failing_rank(cluster: Cluster) -> None:
    job = cluster.run("-ppn", 2, *exiting_with(0, 3, 0, 5)).expect(3)
    assert job.column("host") == ["n1", "n1", "n2", "n2"]
    assert job.column("code") == [0, 3, 0, 5]
    assert job.report["cause"] is None
    assert job.report["histogram"] == [{"outcome": "exited", "code": 0, "ranks": "0,2"},
                                       {"outcome": "exited", "code": 3, "ranks": "1"},
                                       {"outcome": "exited", "code": 5, "ranks": "3"}]


@pytest.mark.parametrize("policy, code",
                         [("lowest-rank", 3), ("highest-rank", 5), ("max", 9), ("ignore", 0)])
def test_everyone_sees_the_policys_code(cluster: Cluster, policy: str, code: int) -> None:
    job = cluster.run("-ppn", 3, "--exit-code", policy, *exiting_with(0, 3, 9, 0, 5, 0))
    assert job.expect(code).report["exit_policy"] == policy
    assert cluster.show(job.report["job"]) == job.report
    cluster.ctl("wait", job.report["job"]).expect(code)
    assert cluster.jobs()[-1]["exit_code"] == code


def test_codes_after_finalize_are_normal_exits(launcher: Launcher, steps: Path) -> None:
    job = launcher.run("-n", 4, steps, "init", "finalize", "1@exit=3", "3@exit=5").expect(3)
    assert job.column("outcome") == 4 * ["exited"] and job.column("code") == [0, 3, 0, 5]


def test_bad_exit_stops_nobody(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("-H", "n1", "sh", "-c", "exit 3", ":", "-H", "n2", gate, "echo", "done")
    gate.wait_for(1)
    wait_until(lambda: "outcome" in cluster.show(cluster.last_job())["ranks"][0], "rank 0's end")
    gate.open()
    assert job.finish().expect(3).lines == ["done"]


def test_kill_on_bad_exit(cluster: Cluster) -> None:
    job = cluster.run("--kill-on-bad-exit", "--exit-code", "ignore", "-H", "n1", "sleep", 600, ":",
                      "-H", "n2", "sh", "-c", "exit 3").expect(3)
    assert job.column("outcome") == ["stopped", "exited"] and cause_of(job) == (1, "exited")


def test_exit_report_levels(cluster: Cluster) -> None:
    def told(level: str, *codes: int) -> list[str]:
        job = cluster.run("-ppn", 1, "--exit-report", level, *exiting_with(*codes))
        return re.sub(r"pid \d+| after [\d.]+ s", "", job.stderr).splitlines()

    sentence = "rankrun: rank 1 on n2 () exited with code 4"
    assert told("auto", 0, 0) == []
    assert told("auto", 0, 4) == [sentence, "rank 0: 0", "rank 1: 4"]
    assert told("none", 0, 4) == []
    assert told("histogram", 0, 0) == ["ranks 0-1: 0"]
    assert told("all", 0, 4) == [sentence, "rank 0: 0 (on n1, )", "rank 1: 4 (on n2, )"]


def test_histogram_groups_ranks_into_ranges(cluster: Cluster) -> None:
    codes = [int(10 <= rank <= 21 or rank == 110) for rank in range(120)]
    job = cluster.run("-n", 120, "--oversubscribe", "--exit-report", "histogram",
                      *exiting_with(*codes)).expect(1)
    assert job.stderr.splitlines()[-2:] == ["ranks 0-9,22-109,111-119: 0", "ranks 10-21,110: 1"]


def test_segfault_ends_the_job_at_once(cluster: Cluster, steps: Path, gate: Gate) -> None:
    # A rank of Open MPI 5 that is still in the barrier would notice the death, and abort.
    running = cluster.start(*ENDS_AT_ONCE, "-ppn", 2, "--exit-code", "ignore", steps, "init",
                            "barrier", f"run={gate}", "2@signal=11", "pause",
                            prefix=["prlimit", "--core=0"])
    gate.wait_for(4)
    gate.open()
    job = running.finish().expect(139)
    assert job.column("outcome") == ["stopped", "stopped", "signaled", "stopped"]
    assert job.report["cause"]["signal"] == signal.SIGSEGV
    assert re.search(r"rank 2 on n2 \(pid \d+\) was killed by SIGSEGV.*stopped ranks 0-1,3",
                     job.stderr)


@pytest.mark.parametrize("value, code", [(7, 7), (0, 0), (256, 1), (-1, 255)])
def test_abort(cluster: Cluster, steps: Path, value: int, code: int) -> None:
    job = cluster.run(*ENDS_AT_ONCE, "-ppn", 1, "--exit-report", "none", steps, "init", "barrier",
                      f"1@abort={value}", "pause").expect(code)
    assert job.column("outcome") == ["stopped", "aborted"]
    assert job.report["cause"]["code"] == value
    assert re.search(rf"rankrun: rank 1 on n2 .* called MPI_Abort with code {value}\b", job.stderr)


def test_abort_standalone(standalone: Launcher, steps: Path) -> None:
    job = standalone.run("-n", 2, steps, "init", "1@abort=9", "barrier").expect(9)
    assert cause_of(job) == (1, "aborted")


@pytest.mark.parametrize("own, code", [(0, 1), (6, 6)])
def test_exit_without_finalize(cluster: Cluster, steps: Path, gate: Gate, own: int,
                               code: int) -> None:
    # A barrier would connect the ranks, and Open MPI 5 aborts when such a connection closes.
    running = cluster.start(*ENDS_AT_ONCE, "-ppn", 1, steps, "init", f"run={gate}",
                            f"1@exit={own}", "finalize")
    gate.wait_for(2)
    gate.open()
    job = running.finish().expect(code)
    assert cause_of(job) == (1, "unfinalized")
    assert re.search("rank 1 on n2 .* without calling MPI_Finalize", job.stderr)


@pytest.mark.parametrize("ranks_per_node", [1, 2])
def test_exit_while_others_wait_in_init(cluster: Cluster, steps: Path, gate: Gate,
                                        ranks_per_node: int) -> None:
    running = cluster.start(*ENDS_AT_ONCE, "-n", 2, "-ppn", ranks_per_node, steps, f"1@run={gate}",
                            "1@exit=6", "init", "finalize")
    gate.wait_for(1)
    wait_until_shown(cluster, r"waiting for rank 1 on n\d to reach MPI_Init")
    gate.open()
    job = running.finish().expect(6)
    assert job.column("outcome") == ["stopped", "missed-wireup"]


def test_exit_before_the_others_reach_init(cluster: Cluster, steps: Path, gate: Gate) -> None:
    running = cluster.start("-ppn", 1, steps, "1@exit=0", f"run={gate}", "init", "finalize")
    gate.wait_for(1)
    wait_until(lambda: "outcome" in cluster.show(cluster.last_job())["ranks"][1], "rank 1's end")
    gate.open()
    job = running.finish().expect(1)
    assert job.column("outcome") == ["stopped", "missed-wireup"]
    assert re.search("rank 1 on n2 .* without joining the other ranks in MPI_Init", job.stderr)


def test_missed_wireup_standalone(standalone: Launcher, steps: Path) -> None:
    job = standalone.run("-n", 2, steps, "0@exit=0", "init", "finalize").expect(1)
    assert cause_of(job) == (0, "missed-wireup")


def test_stopped_ranks_are_never_blamed(cluster: Cluster, gate: Gate) -> None:
    running = cluster.start("-ppn", 2, "sh", "-c", f"""
        case $RANKD_RANK in 0) trap 'kill -BUS $$' TERM ;; 1) trap 'exit 9' TERM ;; esac
        [ $RANKD_RANK = 3 ] && exec {gate}
        {gate} & wait""", prefix=["prlimit", "--core=0"])
    os.kill(gate.wait_for(4)[3], signal.SIGTERM)
    job = running.finish().expect(128 + signal.SIGTERM)
    assert job.column("outcome") == ["stopped", "stopped", "stopped", "signaled"]


def fail_in_turn(cluster: Cluster, gate: Gate, first: int) -> Finished:
    """Both ranks really fail, and the report of the one that failed first arrives last."""
    running = cluster.start("-ppn", 1, gate)
    pids = gate.wait_for(2)
    job, second = cluster.last_job(), 1 - first
    daemons = [cluster.pid(node) for node in cluster.node_names]
    for daemon in daemons:
        os.kill(daemon, signal.SIGSTOP)
    for rank, number in (first, signal.SIGUSR1), (second, signal.SIGUSR2):
        os.kill(pids[rank], number)
        wait_until(lambda: not os.path.exists(f"/proc/{pids[rank]}"), "the rank to be reaped")
        # This gap is the test's input. The nodes' clocks agree only to within a message's travel
        # time, so failures that are closer together have no defined order.
        time.sleep(0.1)
    os.kill(daemons[second], signal.SIGCONT)
    socket = cluster.dir / "n2/rankd.sock" if second else cluster.socket

    def second_has_reported() -> bool:
        shown = cluster.ctl("show", job, "--json", env={"RANKD_SOCKET": str(socket)}).expect()
        return "outcome" in json.loads(shown.out)["ranks"][second]

    wait_until(second_has_reported, "the second failure to be known")
    os.kill(daemons[first], signal.SIGCONT)
    finished = running.finish().expect(128 + signal.SIGUSR1)
    assert finished.column("outcome") == ["signaled", "signaled"]
    return finished


def test_cause_is_the_first_failure_not_the_first_report(cluster: Cluster, gate: Gate) -> None:
    assert cause_of(fail_in_turn(cluster, gate, first=1)) == (1, "signaled")


def test_cause_is_right_when_a_clock_is_off(site: Site) -> None:
    need_root("to put a node in a time namespace")
    cluster = site.cluster(2)
    cluster.kill("n2", number=signal.SIGTERM)
    cluster.start_daemon("n2", prefix=["unshare", "--time", "--monotonic", 86400])
    wait_until(lambda: cluster.file("n2", "log").read_text().count("registered") == 2, "n2")
    assert "86400" in Path(f"/proc/{cluster.pid('n2')}/timens_offsets").read_text()
    for first in 0, 1:
        job = fail_in_turn(cluster, site.gate(), first)
        assert cause_of(job) == (first, "signaled")
        # An uncorrected clock would make this wrong by a day.
        assert 0 < seconds_after_cause(job) < LIMIT


def test_same_failure_gives_the_same_result_200_times(cluster: Cluster) -> None:
    script = "case $RANKD_RANK in 0) exit 3 ;; 2) kill -USR1 $$ ;; esac; exec sleep 600"
    results = set()
    for _ in range(200):
        job = cluster.run("-ppn", 2, "sh", "-c", script)
        results.add((job.code, *cause_of(job)))
    assert results == {(128 + signal.SIGUSR1, 2, "signaled")}


def test_timeout_says_what_the_ranks_were_doing(cluster: Cluster, steps: Path) -> None:
    # On a slow machine, a short limit runs out before rank 0 has come to the fence.
    for limit in 0.5, 2, 8, 32:
        job = cluster.run("-ppn", 1, "--timeout", limit, steps, "1@pause", "init").expect(124)
        if job.column("phase")[0] == "in-fence" and job.column("activity")[1] == "sleeping":
            break
    assert (job.report["stop_reason"], job.report["cause"]) == ("timeout", None)
    assert job.column("phase") == ["in-fence", "unconnected"]
    assert f"time limit of {limit} s; stopped ranks 0-1\n" in job.stderr
    assert "rank 1 on n2: sleeping, before MPI_Init\n" in job.stderr
    assert re.search(r"rank 0 on n1: \w+, waiting for other ranks in a fence\n", job.stderr)


def test_timeout_from_the_environment(standalone: Launcher) -> None:
    job = standalone.run("-n", 1, "sleep", 600, env={"MPIEXEC_TIMEOUT": "1"}).expect(124)
    assert seconds_between(job.report["start_time"], job.report["end_time"]) >= 1
    assert "time limit of 1 s" in job.stderr


def test_slow_launch_names_the_host(cluster: Cluster) -> None:
    os.kill(cluster.pid("n2"), signal.SIGSTOP)
    job = cluster.start("-ppn", 2, "true")
    job.wait_for_stderr("rankrun: waiting for ranks 2-3 on n2 to start\n")
    os.kill(cluster.pid("n2"), signal.SIGCONT)
    job.finish().expect()


def test_slow_fence_names_the_rank(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("-ppn", 1, mpi_program(), "init", f"1@run={gate}", "finalize")
    gate.wait_for(1)
    wait_until_shown(cluster, "waiting for rank 1 on n2 to join the others in a fence")
    gate.open()
    job.finish().expect()


def test_death_of_the_ranks_parent_loses_them(cluster: Cluster, gate: Gate) -> None:
    running = cluster.start("-ppn", 1, gate)
    gate.wait_for(2)
    os.kill(cluster.shepherds("n2")[0].pid, signal.SIGKILL)
    job = running.finish().expect(125)
    assert job.column("outcome") == ["stopped", "lost"]
    assert re.search("rank 1 on n2 .* was lost", job.stderr)
