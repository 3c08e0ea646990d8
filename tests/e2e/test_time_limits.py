"""A progress file, a warning before a time limit, and how long a host may be silent."""

import re
import signal
import time
from pathlib import Path

import pytest

from harness import Gate, Launcher, Site, script
from harness.bare_hosts import RIGS, BareHosts
from harness.cluster import CONTROLLER, Cluster

SAVES_WHEN_WARNED = ("sh", "-c", "trap 'echo saved; exit 0' USR1; sleep 600 & wait")


def test_a_job_that_logs_while_it_is_stuck_shows_its_stacks_and_restarts(
        standalone: Launcher) -> None:
    rank = "touch step; while [ $RANKD_ATTEMPT = 0 ]; do echo waiting; sleep 0.1; done; echo done"
    job = standalone.run("--timeout-idle", 1, "--progress-file", "step", "--retries", 1, "-n", 1,
                         "sh", "-c", rank).expect()
    assert job.stdout.endswith("waiting\ndone\n")
    assert (job.stderr.index("rank 0 on") < job.stderr.index("file step has not changed for 1 s")
            < job.stderr.index("running the job again"))


def test_one_hosts_progress_file_keeps_a_silent_job_going(cluster: Cluster) -> None:
    """The path is relative, so only n2 sees the changes."""
    Path("work").mkdir()
    steps = "for step in $(seq 25); do echo $step >new; mv new step; sleep 0.1; done"
    job = cluster.run("--timeout-idle", 1.5, "--progress-file", "step", "--host", "n1", "-n", 1,
                      "sleep", 600, ":", "--host", "n2", "-n", 1, "-wdir", "work", "sh", "-c",
                      steps).expect(124)
    assert Path("work/step").read_text() == "25\n"
    assert job.column("outcome") == ["stopped", "exited"]


def test_ranks_are_warned_before_the_timeout(launcher: Launcher) -> None:
    job = launcher.run("--timeout", "1h1s", "--warn-signal", "USR1@1h", "-n", 2,
                       *SAVES_WHEN_WARNED).expect()
    assert job.lines == 2 * ["saved"] and job.seconds >= 1


def test_the_schedulers_limit_counts_if_it_is_earlier(standalone: Launcher) -> None:
    end = int(time.time()) + 3603
    job = standalone.run("--timeout", "2h", "--warn-signal", "USR1@1h", "-n", 1, *SAVES_WHEN_WARNED,
                         env={"SLURM_JOB_END_TIME": str(end)}).expect()
    assert job.lines == ["saved"] and time.time() >= end - 3600


def test_a_real_slurm_tells_its_limit(site: Site) -> None:
    """The warning's time has passed, so rankrun says how long is left without waiting for it."""
    with BareHosts(site.folder(), 1) as hosts:
        hosts.env["SLURM_CONF"] = "/run/rig/slurm/slurm.conf"
        hosts.start_service(RIGS / "slurm", 1)
        done = hosts.shell("salloc --time 1-0 rankrun --warn-signal USR1@2d true").expect(125)
    left = re.search(r"the allocation ends in (\d+) s", done.stderr)
    assert left and 86400 - 120 < int(left[1]) <= 86400


def test_no_retry_runs_on_after_the_schedulers_warning(standalone: Launcher) -> None:
    job = standalone.run("--warn-signal", "USR1@1h", "--retries", 5, "-n", 1, "sleep", 600,
                         env={"SLURM_JOB_END_TIME": str(int(time.time()) + 3603)}).expect(143)
    assert "too late for its warning signal" in job.stderr and len(job.report["attempts"]) == 2


def test_a_restarted_controller_does_not_warn_again(site: Site) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    rank = ("trap 'echo warned' USR1; trap 'echo last; exit 0' USR2; "
            "for turn in 1 2 3; do sleep 600 & wait; done")
    job = cluster.start("--timeout", "1h1s", "--warn-signal", "USR1@1h", "-n", 1, "sh", "-c", rank)
    job.wait_for_stdout("warned")
    cluster.restart(CONTROLLER)
    job.signal(signal.SIGUSR2)
    assert job.finish().expect().stdout == "warned\nlast\n"


@pytest.mark.parametrize("options, words", [
    ("--progress-file step", "needs --timeout-idle"),
    ("--warn-signal USR1", "is not SIGNAL@TIME"),
    ("--warn-signal NONE@5m", "is not a signal"),
    ("--warn-signal KILL@5m", "cannot catch SIGKILL"),
    ("--warn-signal USR1@0", "some time before the limit"),
    ("--warn-signal USR1@5m", "knows of no time limit"),
    ("--warn-signal USR1@5m --timeout 5m", "before the job's start"),
    ("--silence-limit 0.5", "between a second and a day")])
def test_a_limit_that_cannot_work_is_refused(standalone: Launcher, options: str,
                                             words: str) -> None:
    assert words in standalone.run(*options.split(), "-n", 1, "true").expect(125).stderr


def test_a_cluster_keeps_its_own_silence_limit(cluster: Cluster) -> None:
    assert "uses a cluster" in cluster.run("--silence-limit", 5, "true").expect(125).stderr


def test_a_silent_host_is_given_up_after_the_jobs_own_limit(site: Site, gate: Gate) -> None:
    with BareHosts(site.folder(), 2) as hosts:
        job = hosts.start("--rsh", "rsh", "--host", "n1,n2", "--silence-limit", 2, gate)
        gate.wait_for(2)
        hosts.shell("ip link set v2 nomaster").expect()
        ended = job.finish().expect(125)
        assert "n2 was silent for 2 s" in ended.stderr
        assert ended.column("outcome") == ["stopped", "lost"]
        # The block ends only once n2's daemon, which is still cut off, has cleaned up.


def test_ssh_waits_as_long_as_the_job_does(site: Site, folder: Path) -> None:
    script(folder / "ssh", 'echo "$@" >arguments; exec rsh "$@"')
    with BareHosts(site.folder(), 1) as hosts:
        hosts.run("--host", "n1", "--silence-limit", "10m", "true",
                  env={"PATH": f"{folder}:{hosts.env['PATH']}"}).expect()
    assert "ServerAliveInterval=30 -o ServerAliveCountMax=22 n1" in Path("arguments").read_text()
