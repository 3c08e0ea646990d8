"""One launch may start a daemon on each host for the next. Other leftovers are killed, by name."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Finished, Gate, Launcher, Site, is_alive, wait_until
from harness.bare_hosts import BareHosts
from harness.profiles import on_path, through

DAEMON = "setsid sleep 600 >/dev/null 2>&1 & echo $!"


def survivors(done: Finished) -> int:
    """How many of the processes whose pids the ranks printed still run. It ends them."""
    assert done.lines
    alive = [pid for pid in map(int, done.lines) if is_alive(pid)]
    for pid in alive:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, alive)), "the daemons to end")
    return len(alive)


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        yield hosts


def test_rankrun_names_what_it_kills_unless_told_to_keep_it(launcher: Launcher) -> None:
    killed = launcher.run("-n", 1, "sh", "-c", DAEMON).expect()
    assert f"(pid {killed.lines[0]}); --keep-daemons spares a daemon" in killed.stderr
    assert survivors(killed) == 0
    kept = launcher.run("-n", 1, "--keep-daemons", "sh", "-c", DAEMON).expect()
    assert survivors(kept) == 1 and kept.stderr == ""


@pytest.mark.parametrize("kind", ["openmpi", "mpich", "intel", "pals"])
def test_a_daemon_outlives_only_a_job_that_has_succeeded(standalone: Launcher, kind: str) -> None:
    assert survivors(through(standalone, kind, "-n", 1, "sh", "-c", DAEMON).expect()) == 1
    failed = through(standalone, kind, "-n", 1, "sh", "-c", f"{DAEMON}; exit 3").expect(3)
    assert survivors(failed) == 0


@pytest.mark.parametrize("leftover", ["sleep 600 >/dev/null 2>&1", "setsid sleep 600 >/dev/null",
                                      "setsid sleep 600 2>/dev/null"])
def test_a_process_in_the_ranks_session_or_with_its_output_is_no_daemon(standalone: Launcher,
                                                                        leftover: str) -> None:
    done = through(standalone, "openmpi", "-n", 1, "sh", "-c", f"{leftover} & echo $!").expect()
    assert survivors(done) == 0


@pytest.mark.parametrize("kind, code, kept", [("openmpi", 0, 2), ("mpich", 0, 2), ("openmpi", 3, 0),
                                              ("mpich", 3, 0)])
def test_a_hosts_daemon_waits_for_the_end_on_the_other_hosts(hosts: BareHosts, gate: Gate,
                                                             kind: str, code: int,
                                                             kept: int) -> None:
    job = hosts.spawn("mpiexec", "--rsh", "rsh", "-host", "n1,n2", "-n", 2, "sh", "-c",
                      f"{DAEMON}; [ $PMI_RANK = 0 ] || {{ {gate}; exit {code}; }}",
                      env=on_path(hosts, kind))
    gate.wait_for(1)
    job.wait_for_stdout("\n", 2)
    gate.open()
    assert survivors(job.finish().expect(code)) == kept


def test_a_later_task_does_not_kill_an_earlier_ones_daemon(standalone: Launcher) -> None:
    done = standalone.run("--array", "1-3", "--max-parallel", 1, "-n", 1, "--keep-daemons", "sh",
                          "-c", f"{DAEMON} >>pids; [ %{{item}} != 3 ]").expect(1)
    alive = [is_alive(int(pid)) for pid in Path("pids").read_text().split()]
    survivors(Finished(done.code, Path("pids").read_bytes(), "", 0, done.report_file))
    assert alive == [True, True, False]
