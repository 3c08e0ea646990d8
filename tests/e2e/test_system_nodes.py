"""A system node prepares each job before it is placed for good, and takes no work while sick."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import (BUILD, Gate, HostsCluster, Process, Site, descendants, mpi_program, script,
                     wait_until)
from harness.users import UIDS, User


@pytest.fixture
def hosts(site: Site, programs: Path, folder: Path) -> HostsCluster:
    folder.chmod(0o1777)
    return site.hosts(2)


@pytest.fixture
def alice(hosts: HostsCluster, programs: Path) -> User:
    return User("alice", hosts, programs)


def hook(name: str, text: str = "") -> Path:
    """It notes its start in a file that is named for its node."""
    return script(Path(name).absolute(),
                  f"cd {Path.cwd()}\necho $RANKD_HOOK $RANKD_JOB >>$RANKD_HOST\n"
                  f"export RANKD_RANK=0\n{text}")


def runs(node: str) -> list[str]:
    return Path(node).read_text().splitlines() if Path(node).exists() else []


def drained(hosts: HostsCluster) -> dict[str, str]:
    return {name: node["drain_reason"] for name, node in hosts.nodes().items() if node["drained"]}


def host_of_a_job(user: User) -> str:
    return user.run("rankrun", "-n", 1, "hostname").expect().stdout.strip()


def processes_of(name: str) -> list[Process]:
    def is_theirs(process: Process) -> bool:
        try:
            return str(UIDS[name]) in process.status("Uid").split()
        except OSError:
            return False

    return list(filter(is_theirs, descendants()))


def fill(hosts: HostsCluster, node: str, folder: Path) -> None:
    """Gives the folder a small disk on that node alone, and fills that."""
    hosts.run_on(node, f"mount -t tmpfs -o size=1m tmpfs {folder}; "
                       f"head -c 1M /dev/zero >{folder}/filler").expect()


def test_a_node_with_a_full_disk_is_drained_and_its_job_runs_elsewhere(hosts: HostsCluster,
                                                                       alice: User) -> None:
    jobs = hosts.state_dir("n1") / "jobs"
    fill(hosts, "n1", jobs)
    assert host_of_a_job(alice) == "n2"
    reason = f"no room for a job's files in {jobs}: No space left on device"
    assert drained(hosts) == {"n1": f"it cannot start jobs: {reason}"}
    hosts.ctl("resume", "n1").expect()
    assert f"n1: {reason}" in alice.run("rankrun", "-H", "n1", "true").expect(125).stderr
    hosts.run_on("n1", f"umount {jobs}").expect()
    hosts.ctl("resume", "n1").expect()
    assert host_of_a_job(alice) == "n1"


def test_nothing_that_a_user_can_do_drains_a_node(hosts: HostsCluster, alice: User) -> None:
    fill(hosts, "n1", Path("/dev/shm"))
    assert host_of_a_job(alice) == "n2"
    assert "n1: no room for a job's files in /dev/shm" in alice.run(
        "rankrun", "-H", "n1", "true").expect(125).stderr
    hosts.run_on("n1", "umount /dev/shm").expect()

    # The state folder is on the same disk as a folder in which everybody may write.
    jobs = hosts.state_dir("n1") / "jobs"
    fill(hosts, "n1", jobs)
    hosts.run_on("n1", f"mount --bind {jobs} /var/tmp").expect()
    assert host_of_a_job(alice) == "n2"
    hosts.run_on("n1", f"umount {jobs} /var/tmp").expect()

    limited = alice.run("rankrun", "--mem-limit", "64M", "-n", 1, "true")
    assert "memory" in limited.expect(125).stderr
    assert not drained(hosts)
    assert host_of_a_job(alice) == "n1"


@pytest.mark.parametrize(("program", "reason"), [
    ("/dev/null", "rankd-shepherd: Permission denied"),
    ("/bin/false", "its shepherd exited with code 1 before it was ready")])
def test_a_node_without_a_working_shepherd_is_drained(hosts: HostsCluster, alice: User,
                                                      program: str, reason: str) -> None:
    hosts.run_on("n1", f"mount --bind {program} {BUILD}/bin/rankd-shepherd").expect()
    assert host_of_a_job(alice) == "n2"
    assert list(drained(hosts)) == ["n1"] and reason in drained(hosts)["n1"]


def test_a_job_whose_prolog_fails_runs_elsewhere(hosts: HostsCluster, alice: User) -> None:
    hosts.restart("n1", prolog=hook("prolog", "echo no GPU; exit 1"), epilog=hook("epilog"))
    assert host_of_a_job(alice) == "n2"
    assert drained(hosts) == {"n1": "the prolog of job 1 exited with code 1: no GPU"}
    wait_until(lambda: runs("n1") == ["prolog 1", "epilog 1"], "the epilog")


def test_a_preparation_is_undone_before_its_cores_are_used_again(site: Site, hosts: HostsCluster,
                                                                 alice: User, gate: Gate) -> None:
    epilog_gate = site.gate()
    strays = "pgrep -l -u $RANKD_UID --ns $$ --nslist uts >>n1"
    hosts.restart("n1", prolog=hook("prolog"),
                  epilog=hook("epilog", f"{strays}; {epilog_gate}; echo cleaned >>n1"))
    hosts.restart("n2", prolog=hook("slow", f"[ $RANKD_JOB != 1 ] || {gate}"))
    first = alice.start("rankrun", "-ppn", 1, "touch", "ran")
    gate.wait_for(1)
    wait_until(lambda: len(processes_of("alice")) == 2, "rankrun and the shepherd on n1")
    first.signal(signal.SIGTERM)
    first.finish().expect(143)
    epilog_gate.wait_for(1)
    second = alice.start("rankrun", "-ppn", 1, "hostname")
    wait_until(lambda: "prolog 2" in runs("n2"), "the second job's claim")
    epilog_gate.open()
    assert second.finish().expect().lines == ["n1", "n2"]
    assert runs("n1") == ["prolog 1", "epilog 1", "cleaned", "prolog 2", "epilog 2", "cleaned"]
    assert not Path("ran").exists() and not hosts.run_on("n1", "ls -A /dev/shm").expect().stdout


def test_a_launch_whose_preparation_a_restart_has_lost_waits_for_the_health_check(
        site: Site, hosts: HostsCluster, alice: User, gate: Gate) -> None:
    hosts.restart("n2", prolog=hook("slow", str(gate)))
    job = alice.start("rankrun", "-ppn", 1, "sh", "-c", "echo rank | tee -a $(hostname)")
    wait_until(lambda: len(processes_of("alice")) == 2, "rankrun and the shepherd on n1")
    # This passes through n1's link, behind its answer to the claim.
    alice.run("rankctl", "nodes", on="n1")
    os.kill(hosts.pid("n1"), signal.SIGSTOP)
    for name in "n1", "n2":
        Path(name).touch()
        Path(name).chmod(0o666)
    gate.open()
    job.wait_for_stdout("rank")

    check_gate = site.gate()
    hosts.kill("n1")
    hosts.configure("n1", health_check=hook("check", f"{check_gate}; echo passed >>n1"))
    hosts.start_daemon("n1")
    hosts.wait_for_log("registered with", "n1", count=2)
    alice.run("rankctl", "nodes", on="n1")
    check_gate.open()
    assert job.finish().expect().lines == ["rank", "rank"]
    assert runs("n1") == ["health_check", "passed", "rank"]


def test_no_job_goes_to_a_node_before_its_first_health_check_has_passed(
        site: Site, hosts: HostsCluster, alice: User, gate: Gate) -> None:
    running = alice.start("rankrun", "-H", "n1", "-n", 1, gate, "echo", "went on")
    gate.wait_for(1)
    check_gate = site.gate()
    hosts.kill("n1")
    hosts.configure("n1", health_check=hook("check", f"{check_gate}; echo no GPU; exit 1"))
    hosts.start_daemon("n1")
    hosts.wait_for_log("registered with", "n1", count=2)
    gate.open()
    assert running.finish().expect().lines == ["went on"]
    assert host_of_a_job(alice) == "n2"
    check_gate.open()
    wait_until(lambda: drained(hosts), "n1 to be drained")
    assert drained(hosts) == {"n1": "the health check exited with code 1: no GPU"}
    hosts.ctl("resume", "n1").expect()
    assert host_of_a_job(alice) == "n1"


def test_a_user_has_no_process_on_a_node_between_jobs(hosts: HostsCluster, alice: User,
                                                      gate: Gate) -> None:
    hosts.restart("n1", epilog=hook("epilog", "! pgrep -l -u $RANKD_UID --ns $$ --nslist uts"))
    for _ in range(2):
        assert host_of_a_job(alice) == "n1"
        wait_until(lambda: len(hosts.spares("n1")) == 1, "a spare shepherd")
        assert not processes_of("alice")
    [spare] = hosts.spares("n1")
    job = alice.start("rankrun", "-n", 1, gate)
    gate.wait_for(1)
    assert [shepherd.pid for shepherd in hosts.shepherds("n1")] == [spare.pid]
    assert spare.status("Uid").split() == [str(UIDS["alice"])] * 4
    # The next spare is there while this job's epilog runs, which comes after a cleaner too.
    wait_until(lambda: len(hosts.spares("n1")) == 1, "the next spare")
    os.kill(spare.pid, signal.SIGKILL)
    job.finish().expect(125)
    assert runs("n1") == ["epilog 1", "epilog 2", "epilog 3"] and not drained(hosts)


def test_a_system_daemon_yields_to_no_claim_and_takes_those_that_come_free(
        site: Site, hosts: HostsCluster, alice: User, programs: Path, gate: Gate) -> None:
    shutil.copy(BUILD / "bin/rankd-shepherd", programs)
    bob = User("bob", hosts, programs)
    bobs_gate = site.gate()
    every_core = "--standalone", "-n", 1, "--bind-to", "none", "--if-busy", "fail"
    holder = bob.start("rankrun", *every_core, bobs_gate, on="n1")
    bobs_gate.wait_for(1)
    job = alice.start("rankrun", "-H", "n1", "-n", 1, "--if-busy", "fail", gate)
    gate.wait_for(1)
    assert [held["job"] for held in hosts.nodes()["n1"]["held"]] == ["1"]
    bobs_gate.open()
    holder.finish().expect()
    rankd = f"the cluster whose rankd is pid {hosts.pid('n1')}"
    wait_until(lambda: rankd in bob.run("rankrun", "--standalone", "--cpu-set", "0", "-n", 1,
                                        "--if-busy", "fail", "true", on="n1").stderr,
               "rankd to take the claim")
    gate.open()
    job.finish().expect()


@pytest.mark.parametrize(("node", "option"), [("n1", "--host=n1"), ("head", "--standalone")])
def test_a_job_outlives_its_users_last_logout(hosts: HostsCluster, alice: User, programs: Path,
                                              gate: Gate, node: str, option: str) -> None:
    library = next(Path("/usr/lib").glob("**/systemd/libsystemd-shared-*.so"), None)
    if library is None:
        pytest.skip("needs systemd's library, for what logind calls under RemoveIPC")
    for program in BUILD / "bin/rankd-shepherd", mpi_program("window"):
        shutil.copy(program, programs)
    job = alice.start("rankrun", option, "-n", 2, "--oversubscribe", "window.openmpi", gate)
    gate.wait_for(2)
    assert hosts.run_on(node, "find /dev/shm -name '*segment*'").expect().stdout
    remove_ipc = f"import ctypes; ctypes.CDLL('{library}').clean_ipc_by_uid({UIDS['alice']})"
    hosts.run_on(node, f'/usr/bin/python3 -c "{remove_ipc}"').expect()
    assert not hosts.run_on(node, "find /dev/shm -name '*segment*'").expect().stdout
    wait_until(lambda: hosts.run_on(node, "test -d /dev/shm/rankd-*/session/1").code == 0,
               "the ranks' folders")
    gate.open()
    assert job.finish().expect().lines == ["rank 0 sees 101", "rank 1 sees 100"]
    wait_until(lambda: not hosts.run_on(node, "ls -A /dev/shm").stdout, "an empty /dev/shm")
