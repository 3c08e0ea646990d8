"""A root rankd runs each job as its submitter, and keeps users apart."""

import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Gate, HostsCluster, Site, is_alive, mpi_program, wait_until
from harness.cgroups import cgroup_v2
from harness.launcher import Word
from harness.users import TEAM, UIDS, User


@pytest.fixture
def hosts(site: Site, programs: Path, folder: Path) -> HostsCluster:
    folder.chmod(0o1777)
    return site.hosts(2)


@pytest.fixture
def alice(hosts: HostsCluster, programs: Path) -> User:
    return User("alice", hosts, programs)


@pytest.fixture
def bob(hosts: HostsCluster, programs: Path) -> User:
    return User("bob", hosts, programs)


def test_a_job_has_its_submitters_ids_groups_and_limits(alice: User, bob: User) -> None:
    show = "grep -E '^(Uid|Gid|Groups|CapEff|CapPrm|Umask)' /proc/self/status; ulimit -Sn -Ss"
    # In turn, so that each finds a spare shepherd of the other's.
    for user, files in (alice, 300), (bob, 400), (alice, 500):
        prepare = f"ulimit -Sn {files} -Ss 4096; umask 027"
        own = user.run("bash", "-c", f"{prepare}; {show}").expect()
        ranks = user.run("bash", "-c", f'{prepare}; rankrun -n 2 -ppn 1 bash -c "$0"', show)
        assert ranks.expect().lines == sorted(own.lines * 2)
        assert (str(TEAM) in ranks.stdout) == (user == alice)
    world = bob.run("rankrun", "-n", 2, "-ppn", 1, mpi_program().name, "init", "world", "finalize")
    assert world.expect().stdout.count("size=2 sum=1") == 2


def test_a_users_paths_are_opened_with_the_users_rights(alice: User, folder: Path) -> None:
    private = folder / "private"
    private.mkdir(mode=0o700)
    shutil.copy("/bin/true", private)
    attempts: list[tuple[Word, ...]] = [(private / "true",), ("-wdir", private, "true"),
                                        ("--output-dir", private / "out", "true")]
    for attempt in attempts:
        denied = alice.run("rankrun", "-n", 1, *attempt)
        assert denied.code != 0 and "Permission denied" in denied.stderr
    assert os.listdir(private) == ["true"]
    alice.run("rankrun", "-n", 1, "--output-dir", "out", "echo").expect()
    assert {path.stat().st_uid for path in folder.glob("out/*")} == {UIDS["alice"]}


def test_root_runs_jobs_only_with_allow_root(hosts: HostsCluster) -> None:
    assert hosts.run("-n", 1, "id", "-u").expect().lines == ["0"]
    settings = hosts.file("controller", "toml")
    settings.write_text(settings.read_text().replace("allow_root = true", ""))
    hosts.kill("controller", number=signal.SIGTERM)
    hosts.up()
    assert "allow_root" in hosts.run("-n", 1, "touch", "ran").expect(125).stderr
    assert not Path("ran").exists()


def test_a_compute_node_speaks_only_for_users_who_run_on_it(hosts: HostsCluster, alice: User,
                                                            bob: User, gate: Gate) -> None:
    job = alice.start("rankrun", "-H", "n1", "-n", 1, gate)
    gate.wait_for(1)
    submit = ("rankrun", "-H", "n1", "-n", 1, "id", "-un")
    assert alice.run(*submit, on="n1").expect().lines == ["alice"]
    for user, node in (bob, "n1"), (alice, "n2"):
        assert "submit from a login node" in user.run(*submit, on=node).expect(125).stderr
    assert "login node" in alice.run("rankctl", "cancel", 1, on="n2").expect(125).stderr
    on_n2 = {"RANKD_SOCKET": str(hosts.dir / "n2/rankd.sock")}
    assert "belongs to alice" in hosts.ctl("cancel", 1, env=on_n2).expect(125).stderr
    for refused in hosts.ctl("drain", "n1", env=on_n2), alice.run("rankctl", "drain", "n1"):
        assert "only root on a login node" in refused.expect(125).stderr
    hosts.ctl("cancel", 1).expect()
    assert "cancelled by root" in job.finish().expect(128 + signal.SIGTERM).stderr


def test_a_node_cannot_take_another_nodes_name(hosts: HostsCluster) -> None:
    hosts.kill("n2", number=signal.SIGTERM)
    settings = hosts.file("n2", "toml")
    settings.write_text('name = "n1"\n' + settings.read_text())
    hosts.start_daemon("n2")
    wait_until(lambda: "certificate is for n2" in hosts.file("n2", "log").read_text(), "a refusal")
    assert hosts.run("-H", "n1", "-n", 1, "hostname").expect().lines == ["n1"]


def test_a_user_cannot_reach_anothers_job(hosts: HostsCluster, alice: User, bob: User,
                                          gate: Gate) -> None:
    secret = "a-secret-of-alices"
    alice.run("rankrun", "--detach", "-H", "n1", "-n", 1, "sh", "-c",
              f"echo $TOKEN; exec {gate} echo {secret}-too", env={"TOKEN": secret}).expect()
    gate.wait_for(1)
    for command in "signal 1 KILL", "cancel 1", "attach 1", "show 1", "wait 1":
        assert "belongs to alice" in bob.run("rankctl", *command.split()).expect(125).stderr
    listing = bob.run("rankctl", "jobs", "--json").expect().stdout
    assert "alice" in listing and secret not in listing

    files = [path for path in hosts.dir.glob("**/*")
             if path.is_file() and secret.encode() in path.read_bytes()]
    assert len(files) >= 2, "the store and the spool hold it"
    assert bob.run("cat", *files).out == b""
    (shepherd,) = hosts.shepherds("n1")
    assert bob.run("test", "-w", f"{shepherd.argv[2]}/socket").code == 1
    gate.open()
    assert alice.run("rankctl", "attach", 1).expect().lines == [secret, f"{secret}-too"]
    assert "belongs to alice" in bob.run("rankctl", "attach", 1).expect(125).stderr


def test_a_user_cannot_join_anothers_job_through_pmix(alice: User, bob: User, gate: Gate) -> None:
    steps = mpi_program().name
    job = alice.start("rankrun", "-H", "n1:2", "-n", 2, gate, steps, "init", "world", "finalize")
    # Bob is given all that a rank knows, which he could not find out for himself.
    rank = Path(f"/proc/{gate.wait_for(2)[0]}")
    wait_until(lambda: (rank / "comm").read_text() == "flock\n" and (rank / "environ").read_text(),
               "the end of the gate's exec, during which a process has no environment")
    entries = (rank / "environ").read_text().split("\0")
    known = dict(entry.split("=", 1) for entry in entries if entry.startswith(("PMIX_", "OMPI_")))
    port = known["PMIX_SERVER_URI4"].rpartition(":")[2]
    silent = bob.run("bash", "-c", f"cat </dev/tcp/127.0.0.1/{port}", on="n1")
    assert silent.expect().out == b""
    # Open MPI 5 goes on alone, and leaves a folder of its own.
    known["TMPDIR"] = os.getcwd()
    assert "size=2" not in bob.run(steps, "init", "world", "finalize", on="n1", env=known).stdout
    gate.open()
    assert job.finish().expect().stdout.count("size=2 sum=1") == 2


def test_a_personal_cluster_serves_only_its_owner(site: Site, programs: Path) -> None:
    cluster = site.cluster(1)
    bob = User("bob", cluster, programs)
    assert "Permission denied" in bob.run("rankrun", "-n", 1, "true").expect(125).stderr
    cluster.dir.chmod(0o755)
    cluster.socket.chmod(0o666)
    for command in "rankrun -n 1 true", "rankctl jobs":
        assert "serves only its owner" in bob.run(*command.split()).expect(125).stderr
    assert cluster.jobs() == []


@pytest.fixture
def cgroup(site: Site) -> Iterator[Path]:
    with cgroup_v2() as made:
        yield made


def test_each_job_has_a_cgroup_that_nothing_of_it_outlives(site: Site, programs: Path, cgroup: Path,
                                                           gate: Gate) -> None:
    hosts = site.hosts(1, node_settings=f'cgroup = "{cgroup}"')
    alice = User("alice", hosts, programs)
    # With no environment and a session of its own, only its cgroup tells whose it is.
    script = f"env -i setsid sleep 600 >/dev/null 2>&1 & echo $!; exec {gate}"
    jobs = [alice.start("rankrun", "--if-busy", "share", "-n", 1, "sh", "-c", script) for _ in "ab"]
    gate.wait_for(2)
    for job in jobs:
        job.wait_for_stdout("\n")
    strays = [int(job.stdout) for job in jobs]
    homes = {path.parent for path in cgroup.glob("*/*/cgroup.procs")
             if {*map(int, path.read_text().split())} & {*strays}}
    assert len(homes) == 2
    assert alice.run("test", "-w", cgroup / "cgroup.procs").code == 1

    os.kill(hosts.shepherds("n1")[0].pid, signal.SIGKILL)
    gate.open()
    assert sorted(job.finish().code for job in jobs) == [0, 125]
    assert not any(map(is_alive, strays)) and not any(map(Path.exists, homes))
    hosts.kill(*hosts.daemons, number=signal.SIGTERM)


def test_without_a_cgroup_rankd_says_so_once_and_refuses_a_memory_limit(site: Site) -> None:
    hosts = site.hosts(1)
    assert hosts.nodes()["n1"]["unenforced"] == ["cpus", "memory", "processes", "gpus"]
    assert "no cgroup confines its jobs" in hosts.ctl("nodes").expect().stdout
    for _ in range(2):
        assert hosts.run("-n", 1, "true").expect().stderr == ""
    assert hosts.file("n1", "log").read_text().count("jobs get no cgroup") == 1
    refused = hosts.run("-n", 1, "--mem-limit", "64M", "touch", "ran").expect(125)
    assert "a memory limit needs a cgroup" in refused.stderr and not Path("ran").exists()


def test_a_configured_cgroup_that_cannot_be_used_is_refused(site: Site) -> None:
    hosts = site.hosts(1)
    hosts.kill("n1", number=signal.SIGTERM)
    for path, why in (site.folder(), "is not a cgroup"), ("/sys/fs/cgroup/nosuch", "No such file"):
        hosts.configure("n1", cgroup=path)
        refused = hosts.spawn("rankd", "--config", hosts.file("n1", "toml")).finish().expect(1)
        assert why in refused.stderr and "correct the key cgroup" in refused.stderr
