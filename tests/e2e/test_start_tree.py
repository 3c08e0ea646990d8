"""A job's proxies, and a personal cluster's tethers, start each other as a tree, so that no host
runs many starters."""

import collections
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Gate, Site, is_alive, mpi_program, script, wait_until
from harness.bare_hosts import BareHosts

SEVEN = ("-H", "n[1-7]")
BY_TWOS = {"RANKD_START_FANOUT": "2"}


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 7) as hosts:
        yield hosts


def logging_rsh(folder: Path, condition: str = "") -> Path:
    """A starter that notes who logs in where. `condition` may end it first."""
    return script(folder / "logging", f"""read -r here </proc/sys/kernel/hostname
        {condition}
        echo "$here $1" >>{folder}/logins
        exec rsh "$@\"""")


def logins(folder: Path) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for line in sorted((folder / "logins").read_text().splitlines()):
        source, target = line.split()
        found[source].append(target)
    return found


def test_each_host_starts_a_few_others(hosts: BareHosts, folder: Path) -> None:
    job = hosts.run("--rsh", logging_rsh(folder), *SEVEN, mpi_program(), "init", "world",
                    "finalize", env=BY_TWOS)
    assert job.expect().lines == [f"rank={rank} size=7 sum=21 shared=1 app=0" for rank in range(7)]
    assert logins(folder) == {"head": ["n1", "n2"], "n1": ["n3", "n4"], "n2": ["n5", "n6"],
                              "n3": ["n7"]}
    assert hosts.leftovers() == []


@pytest.mark.parametrize("refusal", ["exit 255", "exec sleep 600"], ids=["refused", "unanswered"])
def test_hosts_that_cannot_log_in_to_each_other(hosts: BareHosts, folder: Path,
                                                refusal: str) -> None:
    rsh = logging_rsh(folder, f'[ "$here" = head ] || {refusal}')
    job = hosts.run("--rsh", rsh, *SEVEN, "hostname", env={**BY_TWOS, "RANKD_START_TIMEOUT": "6"})
    assert job.expect().lines == hosts.names
    assert logins(folder) == {"head": hosts.names}


def test_a_host_that_fails_deep_in_the_tree_is_named(hosts: BareHosts, folder: Path) -> None:
    rsh = logging_rsh(folder, '[ "$1" != n7 ] || { echo "n7 is being repaired" >&2; exit 9; }')
    job = hosts.run("--rsh", rsh, *SEVEN, "true", env=BY_TWOS).expect(125)
    assert "cannot start a daemon on n7" in job.stderr
    assert "exited with code 9: n7 is being repaired" in job.stderr
    assert hosts.leftovers() == []


def test_a_bad_fanout_is_refused(hosts: BareHosts) -> None:
    job = hosts.run("--rsh", "rsh", *SEVEN, "true", env={"RANKD_START_FANOUT": "0"})
    assert 'RANKD_START_FANOUT is "0", and must be a number above 0' in job.expect(125).stderr


def test_200_hosts_start_with_1024_descriptors(site: Site, folder: Path) -> None:
    with BareHosts(site.folder(), 200) as hosts:
        job = hosts.shell(f"ulimit -n 1024; rankrun --rsh {logging_rsh(folder)} -H 'n[1-200]' "
                          "hostname")
        assert job.expect().lines == sorted(hosts.names)
        assert max(map(len, logins(folder).values())) == 32


@pytest.mark.parametrize("victim", ["n7", "n3"], ids=["leaf", "inner"])
def test_a_host_deep_in_the_tree_is_lost_as_its_daemon_dies(hosts: BareHosts, gate: Gate,
                                                            victim: str) -> None:
    job = hosts.start("--rsh", "rsh", *SEVEN, "--timeout", 20, gate, env=BY_TWOS)
    gate.wait_for(7)
    os.kill(hosts.find(victim, "rankd-proxy").pid, signal.SIGKILL)
    assert "has gone" in job.finish().expect(125).report["cause"]["detail"]


def bring_up(hosts: BareHosts, *options: str | Path) -> str:
    up = hosts.spawn("rankctl", "up", "--dir", "kept", *options, env=BY_TWOS)
    hosts.env["RANKD_SOCKET"] = os.path.abspath("kept/rankd.sock")
    return up.finish().expect().stderr


def test_a_personal_cluster_starts_as_a_tree(hosts: BareHosts, folder: Path) -> None:
    rsh = logging_rsh(folder, 'echo "calling from $here" >&2')
    assert "started 9 of 9" in bring_up(hosts, "--rsh", rsh, "--host", "n[1-7]")
    assert logins(folder) == {"head": ["n1", "n2"], "n1": ["n3", "n4"], "n2": ["n5", "n6"],
                              "n3": ["n7"]}
    assert hosts.run("-ppn", 1, "hostname").expect().lines == hosts.names
    log = Path("kept/tethers/n7.log")
    wait_until(lambda: "registered with" in log.read_text(), "the daemon's words")
    assert "calling from n3" in log.read_text()
    hosts.shell("rankctl down --dir kept").expect()
    assert hosts.leftovers() == []


def test_a_personal_cluster_on_hosts_that_cannot_log_in_to_each_other(hosts: BareHosts,
                                                                      folder: Path) -> None:
    bring_up(hosts, "--rsh", logging_rsh(folder, '[ "$here" = head ] || exit 255'), "--host",
             "n[1-7]")
    assert logins(folder) == {"head": hosts.names}
    hosts.shell("rankctl down --dir kept").expect()


def test_a_personal_cluster_keeps_the_hosts_below_a_lost_one(hosts: BareHosts, gate: Gate) -> None:
    bring_up(hosts, "--rsh", "rsh", "--host", "n[1-7]")
    lost, below = (hosts.start("-H", host, gate, "hostname") for host in ("n3", "n7"))
    gate.wait_for(2)
    inner = hosts.find("n3", "rankctl", "tether").pid
    os.kill(inner, signal.SIGTERM)
    assert lost.finish().code != 0
    wait_until(lambda: not is_alive(inner), "the tether to leave")
    gate.open()
    assert below.finish().expect().lines == ["n7"]
    assert "started 1 of 9" in bring_up(hosts)
    assert hosts.run("-ppn", 1, "hostname").expect().lines == hosts.names

    # The keeper still notices the end of a host whose starter it no longer hears of.
    os.kill(leaf := hosts.find("n7", "rankctl", "tether").pid, signal.SIGTERM)
    wait_until(lambda: not is_alive(leaf), "the tether to leave")
    assert "started 1 of 9" in bring_up(hosts)
    hosts.shell("rankctl down --dir kept").expect()


def test_a_sweep_keeps_the_hosts_below_a_lost_one(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start("--rsh", "rsh", *SEVEN, "--array", f"1-{7 * len(os.sched_getaffinity(0))}",
                      "sh", "-c", f"echo $RANKD_HOST; exec {gate}", env=BY_TWOS)
    for host in "n1", "n3", "n7":
        job.wait_for_stdout(host)
    os.kill(hosts.find("n1", "rankd-proxy").pid, signal.SIGKILL)
    job.wait_for_stderr("running it again")
    gate.open()
    done = job.finish().expect()
    assert set(re.findall(r"on (n\d) .*running it again", done.stderr)) == {"n1"}
    assert {"n3", "n7"} <= {task["hosts"] for task in done.report["tasks"]}
