"""With a host list or an allocation and no cluster, rankrun brings its own daemons."""

import base64
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import (MPICH, SOURCE, Gate, Launcher, Site, is_alive, mpi_program, product, script,
                     wait_until)
from harness.bare_hosts import RIGS, BareHosts

WORLD = ("init", "world", "finalize")
TWO_HOSTS = ("--rsh", "rsh", "--host", "n1,n2")
# Two ranks on each host, also where the hosts have a single core.
FOUR_RANKS = ("-n", 4, "--bind-to", "none")
WORLD_OF_FOUR = [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 3) as hosts:
        yield hosts


def test_one_world_and_nothing_left_on_return(hosts: BareHosts) -> None:
    job = hosts.run("--rsh", "rsh", "-H", "n1:2,n2:2", *FOUR_RANKS, mpi_program(),
                    "run=hostname", *WORLD)
    assert job.expect().lines == ["n1", "n1", "n2", "n2", *WORLD_OF_FOUR]
    assert job.stderr == ""
    assert hosts.leftovers() == []


def test_mpich_forms_one_world_too(hosts: BareHosts) -> None:
    # Over TCP its MPI_Finalize often hangs, whatever the launcher, so this job ends with an abort.
    job = hosts.run("--rsh", "rsh", "-H", "n1:2,n2:2", *FOUR_RANKS, mpi_program("steps", MPICH),
                    "init", "world", "barrier", "3@abort=7", "pause")
    assert job.expect(7).lines == WORLD_OF_FOUR


def test_real_ssh_is_the_default(hosts: BareHosts, gate: Gate) -> None:
    hosts.start_service(RIGS / "sshd", "n1", "n2")
    job = hosts.run("-H", "n1:2,n2:2", *FOUR_RANKS, mpi_program(), *WORLD).expect()
    assert job.lines == WORLD_OF_FOUR

    refused = hosts.run("-H", "n1,n3", "true").expect(125)
    assert "cannot start a daemon on n3: ssh exited with code 255" in refused.stderr
    assert "Connection refused" in refused.stderr

    killed = hosts.start("-H", "n1,n2", gate)
    gate.wait_for(2)
    killed.signal(signal.SIGKILL)


@pytest.mark.parametrize("name", ["head", "localhost", "10.77.0.254"])
def test_this_host_needs_no_starter(hosts: BareHosts, folder: Path, name: str) -> None:
    rsh = script(folder / "logging", 'echo "$1" >>reached; exec rsh "$@"')
    job = hosts.run("--rsh", rsh, "-H", f"{name},n1", "--stdin", "all", "sh", "-c",
                    'echo "$(hostname) $(cat)"', input=b"heard")
    assert job.expect().lines == ["head heard", "n1 heard"]
    assert (folder / "reached").read_text() == "n1\n"


def test_a_job_on_this_host_alone_starts_no_daemon(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start("--rsh", "false", "-H", "localhost", gate, env={"LSB_MCPU_HOSTS": "head 1"})
    gate.wait_for(1)
    assert "rankd-proxy" not in {process.name for process in hosts.processes()}
    gate.open()
    job.finish().expect()


def test_a_dry_run_asks_the_hosts_and_runs_nothing(hosts: BareHosts, folder: Path) -> None:
    plan = hosts.run(*TWO_HOSTS, "--dry-run", "touch", "ran").expect()
    assert plan.column("host") == ["n1", "n2"]
    assert not (folder / "ran").exists()
    assert hosts.leftovers() == []


def test_no_key_is_in_a_command_line_an_environment_or_a_file(hosts: BareHosts, folder: Path,
                                                              gate: Gate) -> None:
    rsh = script(folder / "overhearing", """read -r release; read -r line; echo "$line" >"heard.$1"
        { echo "$release"; echo "$line"; cat; } | rsh "$@\"""")
    job = hosts.start("--rsh", rsh, "-H", "n1,n2", gate)
    gate.wait_for(2)
    encoded = (folder / "heard.n1").read_bytes().strip()
    [key] = re.findall(rb"[0-9a-f]{64}", base64.b64decode(encoded))
    for process in hosts.processes():
        for part in "cmdline", "environ":
            seen = Path(f"/proc/{process.pid}/{part}").read_bytes()
            assert key not in seen and encoded not in seen
    for path in filter(Path.is_file, hosts.temporary.rglob("*")):
        assert key not in path.read_bytes() and encoded not in path.read_bytes()
    gate.open()
    job.finish().expect()


def test_a_host_with_another_key_cannot_join(hosts: BareHosts, folder: Path) -> None:
    rsh = script(folder / "garbling", """read -r release; read -r line
        line=$(echo "$line" | base64 -d |
            LC_ALL=C sed -E 's/[0-9a-f]([0-9a-f]{63})/x\\1/' | base64 -w0)
        { echo "$release"; echo "$line"; cat; } | rsh "$@\"""")
    job = hosts.run("--rsh", rsh, "-H", "n1", "touch", "ran")
    assert re.search("on n1: .* has another key", job.expect(125).stderr)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("command", ["rankrun -H n1 {} true", "rankctl up --dir kept --host n1 {}"])
def test_a_host_of_another_release_is_refused_by_name(hosts: BareHosts, folder: Path,
                                                      command: str) -> None:
    rsh = script(folder / "older", 'echo rankd 0.0.9 | rsh "$@"')
    refused = hosts.shell(command.format(f"--rsh {rsh}")).expect(125)
    assert re.search(r"n1: this host has rankd \d\S+, and the first host has 0.0.9", refused.stderr)


def test_killing_rankrun_leaves_nothing(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start("--rsh", "rsh", "-H", "head,n1,n2", "sh", "-c", f"setsid sleep 600 & {gate}")
    gate.wait_for(3)
    os.killpg(job.pid, signal.SIGKILL)


def test_an_interrupt_reaches_the_ranks_and_not_the_starters(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start(*TWO_HOSTS, "sh", "-c", f"trap 'echo saved; exit' INT; {gate} & wait")
    gate.wait_for(2)
    os.killpg(job.pid, signal.SIGINT)
    assert job.finish().expect(130).lines == ["saved", "saved"]


def test_a_killed_proxy_takes_its_ranks_and_folder_along(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start(*TWO_HOSTS, "sh", "-c", f"setsid sleep 600 & {gate}")
    gate.wait_for(2)
    os.kill(hosts.find("n2", "rankd-proxy").pid, signal.SIGKILL)
    # The silence limit would name the silence.
    ended = job.finish().expect(125)
    assert ended.column("outcome")[1] == "lost" and "the daemon on n2 has gone" in ended.stderr


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_start_leaves_a_report(hosts: BareHosts, folder: Path,
                                                   number: int) -> None:
    rsh = script(folder / "slow", "touch called; exec sleep 600")
    job = hosts.start("--rsh", rsh, "-H", "n1,n2", "true")
    wait_until(Path("called").exists, "the starter")
    job.signal(number)
    ended = job.finish().expect(128 + number)
    assert "before any rank had started" in ended.stderr
    assert (ended.report["stop_reason"], ended.report["exit_code"]) == ("cancelled", 128 + number)
    hosts.spawn(SOURCE / "tests/check_report.py", ended.report_file).finish().expect()


@pytest.mark.parametrize("path", ["", ":", ":.", ":bin"])
def test_no_starter_comes_from_the_working_directory(hosts: BareHosts, path: str) -> None:
    Path("bin").mkdir()
    for name in "ssh", "bin/ssh", "flux", "srun":
        script(Path(name), ": >ran")
    for variables in {}, {"FLUX_URI": "local://none"}, {"SLURM_JOB_NODELIST": "n1"}:
        hosts.run("-H", "n1", "/bin/true", env=variables,
                  prefix=("env", f"PATH={hosts.programs}{path}")).expect(125)
    assert not Path("ran").exists()


def test_idle_connections_keep_no_host_from_joining(hosts: BareHosts, folder: Path) -> None:
    crowd = """import resource, socket, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, 2 * [resource.getrlimit(resource.RLIMIT_NOFILE)[1]])
port = int(subprocess.check_output(["ss", "-Hltn"]).split()[3].rsplit(b":")[-1])
idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(1500)]
print("connected", flush=True)
sys.stdin.read()"""
    rsh = script(folder / "late",
                 'touch called; until [ -e go ]; do sleep 0.02; done; exec rsh "$@"')
    job = hosts.start("--rsh", rsh, "-H", "n1,n2", "hostname", prefix=("prlimit", "--nofile=1024"))
    wait_until(Path("called").exists, "the starter")
    idlers = hosts.spawn(sys.executable, "-c", crowd, stdin=subprocess.PIPE)
    idlers.wait_for_stdout("connected")
    Path("go").touch()
    assert job.finish().expect().lines == ["n1", "n2"]
    idlers.process.communicate()


def test_the_next_run_removes_the_folders_of_one_that_was_killed(hosts: BareHosts,
                                                                 gate: Gate) -> None:
    everywhere = ("--rsh", "rsh", "-H", "head,n1", "--bind-to", "none")
    living = hosts.start(*everywhere, gate, "sh", "-c", "ls $PMIX_SERVER_TMPDIR")
    gate.wait_for(2)
    others = {process.pid for process in hosts.processes()}
    hosts.start(*everywhere, gate)
    gate.wait_for(4)
    # As a scheduler does, so that none can clean up after another.
    doomed = [process.pid for process in hosts.processes() if process.pid not in others]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in doomed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_until(lambda: not any(map(is_alive, doomed)), "the job to die")
    assert len([what for what in hosts.leftovers() if what.startswith("n1:/dev/shm")]) == 2
    hosts.run(*everywhere, "true").expect()
    gate.open()
    living.finish().expect()


def test_rankrun_does_not_wait_for_daemons_that_are_gone(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start(*TWO_HOSTS, gate)
    gate.wait_for(2)
    os.kill(hosts.find("head", "rankd-proxy").pid, signal.SIGKILL)
    assert "the job's daemons have gone" in job.finish().expect(125).stderr


def test_a_broken_connection_ends_the_job(hosts: BareHosts, gate: Gate) -> None:
    hosts.start_service(RIGS / "sshd", "n1")
    job = hosts.start("-H", "n1", gate)
    gate.wait_for(1)
    os.kill(hosts.find("head", "ssh").pid, signal.SIGKILL)
    assert job.finish().expect(125).column("outcome") == ["lost"]


def test_a_silent_host_is_named_and_fails_the_launch(hosts: BareHosts, folder: Path) -> None:
    rsh = script(folder / "stuck", '[ "$1" != n2 ] || exec sleep 600; exec rsh "$@"')
    job = hosts.run("--rsh", rsh, "-H", "n1,n2", "true", env={"RANKD_START_TIMEOUT": "5"})
    assert "rankrun: still waiting for n" in job.expect(125).stderr
    assert "rankrun: no answer from n2 within 5 s" in job.stderr


@pytest.mark.parametrize(("options", "message"), [
    (("--rsh", "rsh", "-H", "n1,n9"), "on n9: rsh exited with code 255: rsh: no such host: n9"),
    (("--rsh", "no-such-starter", "-H", "n1"), "cannot run no-such-starter"),
    (("--rsh", "rsh", "-H", "n1:1,n2:1", "-n", 3), "3 ranks do not fit in 2 slots"),
])
def test_a_failed_start_says_why(hosts: BareHosts, options: tuple[str], message: str) -> None:
    assert message in hosts.run(*options, "true").expect(125).stderr


def test_hosts_use_an_interface_that_works(hosts: BareHosts) -> None:
    # Head's first address leads nowhere from n1 and n2, and their names lead nowhere from head.
    hosts.shell("""set -e
        ip addr del 10.77.0.254/24 dev br0
        ip addr add 10.88.0.254/24 dev br0
        ip addr add 10.77.0.254/24 dev br0
        sed s/10.77/10.88/ /etc/hosts >/run/rig/names && cat /run/rig/names >/etc/hosts
        for host in n1 n2; do
          rsh $host ip route add 10.88.0.0/24 via 10.77.0.99
        done""").expect()
    assert hosts.run("--rsh", "rsh", "-H", "head,n1,n2", "hostname").expect().lines == [
        "head", "n1", "n2"]


def test_busy_cores_do_not_hold_up_a_second_job(hosts: BareHosts, gate: Gate) -> None:
    cores = hosts.run("--rsh", "rsh", "--hostfile", "/dev/stdin", "--dry-run", "true", input=b"n1")
    size = len(cores.expect().report["ranks"])
    first = hosts.start("--rsh", "rsh", "-H", f"n1:{size}", "--bind-to", "core", gate)
    gate.wait_for(size)
    assert "unbound" in hosts.run(*TWO_HOSTS, "true").expect().stderr
    gate.open()
    first.finish().expect()


@pytest.mark.parametrize(("starter", "body", "variable", "allocation"), [
    ("blaunch", 'exec rsh "$@"', "LSB_DJOB_HOSTFILE", "head\nhead\nn1\nn1\n"),
    # The real one passes on neither stdin nor the environment.
    ("pbs_tmrsh", 'exec env -i PATH="$PATH" TMPDIR="$TMPDIR" rsh "$@" </dev/null', "PBS_NODEFILE",
     "head\nhead\nn1\nn1\n"),
    # Torque's takes the host after -h, runs no shell, and exits with 0 whatever happens.
    ("pbsdsh",
     '[ "$1" = -h ] && shift && env -i PATH="$PATH" TMPDIR="$TMPDIR" rsh "$@" </dev/null; true',
     "PBS_NODEFILE", "head\nhead\nn1\nn1\n"),
], ids=["lsf", "pbs", "torque"])
def test_a_stand_in_for_a_schedulers_starter(hosts: BareHosts, folder: Path, starter: str,
                                             body: str, variable: str, allocation: str) -> None:
    script(folder / starter, f'echo "$*" >>calls; {body}')
    (folder / "allocation").write_text(allocation)
    job = hosts.run("--bind-to", "none", mpi_program(), *WORLD, env={
        variable: "allocation", "PATH": f"{folder}:{hosts.env['PATH']}",
        "HOME": str(hosts.temporary)})
    assert job.expect().lines == WORLD_OF_FOUR
    [call] = (folder / "calls").read_text().splitlines()
    assert "n1 /bin/sh -c " in call and str(product("rankd-proxy")) in call


def test_an_allocation_passes_over_the_system_cluster(hosts: BareHosts) -> None:
    allocation = {"LSB_MCPU_HOSTS": "n1 1 n2 1"}
    hosts.shell("mkdir /run/rankd && touch /run/rankd/rankd.sock").expect()
    assert "does not answer" in hosts.run(*TWO_HOSTS, "true").expect(125).stderr
    assert hosts.run(*TWO_HOSTS, "hostname", env=allocation).expect().lines == ["n1", "n2"]


def test_an_allocation_uses_the_cluster_in_rankd_socket(cluster: Launcher) -> None:
    job = cluster.run("--rsh", "false", "true", env={"LSB_MCPU_HOSTS": "n1 1 n2 1"})
    assert job.expect().column("host") == ["n1", "n2"]


def test_a_kept_cluster_on_real_hosts(hosts: BareHosts, folder: Path, gate: Gate) -> None:
    def rankctl(*words: str) -> str:
        return hosts.spawn("rankctl", *words, "--dir", "kept").finish().expect().stderr

    hosts.start_service(RIGS / "sshd", "n1", "n2", "n3")
    assert "started 4 of 4 daemons; n[1-2] are up" in rankctl("up", "--host", "n[1-2]")
    hosts.env["RANKD_SOCKET"] = str(folder / "kept/rankd.sock")
    assert hosts.run("-ppn", 2, "--oversubscribe", mpi_program(), *WORLD).expect().lines == (
        WORLD_OF_FOUR)
    assert "started 0 of 4" in rankctl("up")

    job = hosts.start("-H", "n1", gate, "hostname")
    gate.wait_for(1)
    gone = [hosts.find("head", "rankctld").pid, hosts.find("n2", "rankctl", "tether").pid]
    for pid in gone:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: sum(process.name == "ssh" for process in hosts.processes()) == 1
               and not any(map(is_alive, gone)), "the controller and n2 to go")
    assert "started 3 of 5" in rankctl("up", "--host", "n[1-3]")
    gate.open()
    assert job.finish().expect().lines == ["n1"]

    smaller = hosts.shell("rankctl up --dir kept --host n1").expect(125)
    assert "has the host n2" in smaller.stderr
    hosts.run("--detach", "-ppn", 1, "sleep", 600, report=False).expect()
    jobs = json.loads(hosts.shell("rankctl jobs --active --json").expect().out)["jobs"]
    assert [job["hosts"] for job in jobs] == ["n[1-3]"]
    rankctl("down")


def test_a_kept_cluster_loses_a_host_with_its_starter(hosts: BareHosts, folder: Path,
                                                      gate: Gate) -> None:
    hosts.shell("rankctl up --dir kept --rsh rsh --host n1,n2").expect()
    hosts.env["RANKD_SOCKET"] = str(folder / "kept/rankd.sock")
    job = hosts.start("-H", "n2", gate)
    gate.wait_for(1)
    for program in ("rankctl", "tether"), ("rankd",):
        with contextlib.suppress(ValueError, OSError):
            os.kill(hosts.find("n2", *program).pid, signal.SIGKILL)
    assert "its starter has exited" in job.finish().expect(125).stderr
    hosts.shell("rankctl up --dir kept && rankctl down --dir kept").expect()


def test_a_kept_cluster_that_cannot_start_leaves_nothing(hosts: BareHosts) -> None:
    failed = hosts.shell("rankctl up --dir kept --rsh rsh --host n1,n9").expect(125)
    assert "cannot start a daemon on n9" in failed.stderr
    assert hosts.leftovers() == []
    hosts.shell("rankctl up --dir kept --rsh rsh --host head,n2").expect()
    hosts.shell("rankctl down --dir kept").expect()


def test_a_kept_cluster_quotes_a_daemon_that_cannot_start(hosts: BareHosts, folder: Path) -> None:
    broken = script(folder / "broken", 'echo "libhwloc.so: no such file" >&2; exit 127')
    hosts.shell(f"rsh n1 mount --bind {broken} {product('rankd')}").expect()
    failed = hosts.shell("rankctl up --dir kept --rsh rsh --host n1").expect(125)
    assert "cannot start a daemon on n1" in failed.stderr
    assert "libhwloc.so: no such file" in failed.stderr


def test_a_kept_cluster_gives_ranks_their_grace_when_a_tether_is_stopped(
        hosts: BareHosts, folder: Path, gate: Gate) -> None:
    hosts.shell("rankctl up --dir kept --rsh rsh --host n1").expect()
    hosts.env["RANKD_SOCKET"] = str(folder / "kept/rankd.sock")
    job = hosts.start("-n", 1, "sh", "-c", f"trap 'echo saved; exit' TERM; {gate} & wait")
    gate.wait_for(1)
    os.kill(hosts.find("n1", "rankctl", "tether").pid, signal.SIGTERM)
    ended = job.finish()
    assert (ended.lines, ended.report["stop_reason"]) == (["saved"], "cancelled")
    hosts.shell("rankctl down --dir kept").expect()


def test_a_kept_cluster_is_started_again_after_its_keeper_was_killed(hosts: BareHosts) -> None:
    hosts.shell("rankctl up --dir kept --rsh rsh --host n1,n2").expect()
    os.kill(hosts.find("head", "rankctl", "keeper").pid, signal.SIGKILL)
    wait_until(lambda: [process.name for process in hosts.processes()] == ["rankctld"],
               "the tethers to leave")
    assert "started 3 of 4" in hosts.shell("rankctl up --dir kept").expect().stderr
    hosts.shell("rankctl down --dir kept").expect()


def test_removing_the_file_of_a_starter_without_stdin_ends_a_kept_host(hosts: BareHosts,
                                                                       folder: Path) -> None:
    home = folder / "home"
    home.mkdir()
    starter = script(folder / "pbs_tmrsh", 'exec rsh "$@" </dev/null')
    up = f"HOME={home} rankctl up --dir kept --rsh {starter} --host n1"
    hosts.shell(up).expect()
    tether = hosts.find("n1", "rankctl", "tether")
    [invitation] = home.glob(".rankd-*")
    invitation.unlink()
    wait_until(lambda: not is_alive(tether.pid), "the tether to leave")
    assert "started 1 of 3" in hosts.shell(up).expect().stderr
    hosts.shell("rankctl down --dir kept").expect()
    assert list(home.iterdir()) == []
