"""On a system cluster, one user's job does not get another's cores, GPUs, memory or rights."""

import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Gate, HostsCluster, Site, mpi_program, synthetic_topology, wait_until
from harness.cgroups import MOUNT, cgroup_v1, cgroup_v2, own_cgroup
from harness.cluster import CONTROLLER
from harness.gpus import imitate_gpus
from harness.manager import allocate, call_api
from harness.users import TEAM, UIDS, User

MIB = 1 << 20
SHOW_GPUS = ('printf "%s opens" "${%s-unset}"; for n in 0 1 2 3; do '
             'test -r %s && printf " $n"; done; echo')
SHOW_NVIDIA = SHOW_GPUS % ("%s", "CUDA_VISIBLE_DEVICES", "/dev/nvidia$n")


def use_memory(mebibytes: int) -> str:
    return f"dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1 status=none"


@pytest.fixture(autouse=True)
def open_folder(folder: Path) -> None:
    folder.chmod(0o1777)


@pytest.fixture(params=["v1", "v2"])
def cgroup(request: pytest.FixtureRequest) -> Iterator[Path]:
    with cgroup_v1("pids") if request.param == "v1" else cgroup_v2() as made:
        yield made


@pytest.fixture
def v1() -> Iterator[Path]:
    with cgroup_v1("memory") as made:
        yield made


def users_of(hosts: HostsCluster, programs: Path) -> tuple[User, User]:
    return User("alice", hosts, programs), User("bob", hosts, programs)


def stop(hosts: HostsCluster) -> None:
    """Comes before a cgroup is removed."""
    hosts.kill(*hosts.daemons, number=signal.SIGTERM)


def test_a_job_can_open_only_the_gpus_that_it_or_its_allocation_holds(
        site: Site, programs: Path, cgroup: Path, gate: Gate) -> None:
    hosts = site.hosts(1)
    imitate_gpus(hosts, "n1")
    hosts.restart("n1", cgroup=cgroup)
    assert "gpus" not in hosts.nodes()["n1"]["unenforced"]
    alice, bob = users_of(hosts, programs)

    def seen(*options: str, **env: str) -> list[str]:
        job = bob.run("rankrun", "-n", 1, *options, "sh", "-c", SHOW_NVIDIA, env=env)
        return job.expect().lines

    holder = alice.start("rankrun", "-n", 1, "--cpus-per-rank", 1, "--gpus-per-rank", 1, gate)
    gate.wait_for(1)
    assert seen() == seen(CUDA_VISIBLE_DEVICES="0") == [" opens"]
    assert seen("-x", "CUDA_VISIBLE_DEVICES=0") == [" opens"]
    # CUDA counts only the GPUs that it can open.
    one_core = "--cpus-per-rank", "1"
    assert seen(*one_core, "--gpus-per-rank", "2") == ["0,1 opens 1 2"]
    assert seen(*one_core, "--gpus-per-rank", "1", "--if-busy", "share") == ["0 opens 1"]
    inner = ('CUDA_VISIBLE_DEVICES=1 rankrun -n 1 --gpus-per-rank 1 sh -c "$0"; '
             'rankrun -n 1 sh -c "$0"; rankrun --standalone -n 1 --gpus-per-rank 2 sh -c "$0"')
    nested = hosts.run("-n", 1, *one_core, "--gpus-per-rank", 2, "sh", "-c", inner, SHOW_NVIDIA)
    assert nested.expect().stdout.splitlines() == ["0 opens 2", "0,1 opens 1 2", "0,1 opens 1 2"]

    free = hosts.nodes()["n1"]["free_cpus"]
    own = "--allocation", allocate(hosts, "bob", {"name": "n1", "cpus": free, "gpus": "2-3"})
    assert seen(*own) == ["0,1 opens 2 3"]
    assert seen(*own, CUDA_VISIBLE_DEVICES="0,3") == ["1 opens 2 3"]
    assert seen(*own, "--gpus-per-rank", "1") == ["0 opens 2"]
    gate.open()
    holder.finish().expect()
    stop(hosts)


@pytest.mark.parametrize("vendor, variable, none, second", [
    ("amd", "ROCR_VISIBLE_DEVICES", "", "0"), ("intel-xe", "ZE_AFFINITY_MASK", "-1", "0")])
def test_other_vendors_gpus_are_hidden_too(site: Site, v1: Path, vendor: str, variable: str,
                                           none: str, second: str) -> None:
    hosts = site.hosts(1)
    imitate_gpus(hosts, "n1", vendor)
    hosts.restart("n1", cgroup=v1)
    show = "sh", "-c", SHOW_GPUS % ("%s", variable, "/dev/dri/renderD$((128 + n))")
    assert hosts.run("-n", 1, *show).expect().lines == [f"{none} opens"]
    chosen = hosts.run("-n", 1, "--gpus-per-rank", 1, *show,
                       env={variable: "2", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"})
    assert chosen.expect().lines == [f"{second} opens 2"]
    stop(hosts)


def test_without_a_cgroup_the_variables_still_hide_other_gpus(site: Site) -> None:
    hosts = site.hosts(1)
    imitate_gpus(hosts, "n1")
    hosts.restart("n1")
    show = "printenv", "CUDA_VISIBLE_DEVICES"
    assert hosts.run("-n", 1, *show).expect().stdout == "\n"
    own = allocate(hosts, "root", {"name": "n1", "gpus": "2-3"})
    assert hosts.run("--allocation", own, "-n", 1, *show).expect().lines == ["2,3"]


def test_a_job_shares_only_with_its_own_user_and_shows(site: Site, programs: Path) -> None:
    machine = synthetic_topology(site.folder() / "machine.xml", "core:4 pu:1")
    hosts = site.hosts(1, node_settings=f'topology = "{machine}"')
    alice, bob = users_of(hosts, programs)
    first, second = site.gate(), site.gate()
    share = "rankrun", "--if-busy", "share"
    holder = alice.start("rankrun", "-n", 3, first)
    first.wait_for(3)
    assert bob.run(*share, "-n", 1, "printenv", "RANKD_CPUS").expect().lines == ["3"]
    sharer = alice.start(*share, "-n", 4, second)
    second.wait_for(4)
    hosts.restart(CONTROLLER)
    assert hosts.nodes()["n1"]["held"][1] | {"memory_bytes": 0} == {
        "holder": "job 3", "job": "3", "cpus": "0-3", "gpus": "", "shared": True, "memory_bytes": 0}
    assert "job 3: shares cpus 0-3" in hosts.ctl("nodes").expect().stdout

    first.open()
    holder.finish().expect()
    alice.run("rankrun", "-n", 4, "--if-busy", "fail", "true").expect()
    whole_node = {"user": "bob", "hosts": [{"name": "n1"}]}
    taken = call_api(hosts, "CreateAllocation", allocation=whole_node)
    assert "job 3 holds CPUs" in taken.expect(1).stderr
    waiting = [bob.start(*share, "-n", 1, "true"), bob.start("rankrun", "-n", 1, "true")]
    for job in waiting:
        job.wait_for_stderr("job 3 holds CPUs 0-3")
    second.open()
    for job in sharer, *waiting:
        job.finish().expect()


def test_memory_is_counted_in_placement_allocations_and_limits(site: Site, programs: Path,
                                                               v1: Path, gate: Gate) -> None:
    machine = synthetic_topology(site.folder() / "machine.xml", "core:4 pu:1")
    hosts = site.hosts(2, node_settings=f'topology = "{machine}"\nmemory_bytes = {400 * MIB}')
    for node in hosts.node_names:
        (v1 / node).mkdir()
        hosts.restart(node, cgroup=v1 / node)
    hosts.restart(CONTROLLER, f"[limits.user.alice]\nmemory_bytes = {350 * MIB}")
    alice, bob = users_of(hosts, programs)

    def refusal(user: User, *options: object) -> str:
        job = user.run("rankrun", "--if-busy", "fail", *map(str, options), "true")
        return job.expect(125).stderr

    assert "none has more than 400 MiB" in refusal(bob, "-n", 1, "--mem-limit", "1G")
    assert "needs 400 MiB of memory, which is over the limit of 350 MiB" in refusal(alice, "-n", 4)
    holder = alice.start("rankrun", "-H", "n1", "-n", 1, "--mem-limit", "300M", gate)
    gate.wait_for(1)
    hosts.restart(CONTROLLER)
    assert hosts.nodes()["n1"]["free_memory_bytes"] == 100 * MIB
    assert "350 MiB of memory for user alice leaves no room" in refusal(alice, "-n", 1)
    assert bob.run("rankrun", "-n", 1, "--mem-limit", "200M", "hostname").expect().lines == ["n2"]
    assert bob.run("rankrun", "-n", 3, "hostname").expect().lines == ["n1", "n2", "n2"]
    assert "needs 200 MiB of memory on n1, where 100 MiB is free" in refusal(
        bob, "-H", "n1:2", "-n", 2)

    too_much = {"user": "bob", "hosts": [{"name": "n1", "cpus": "2-3"}]}
    assert "100 MiB of its memory is free" in call_api(
        hosts, "CreateAllocation", allocation=too_much).expect(1).stderr
    own = allocate(hosts, "bob", {"name": "n2", "cpus": "0-1", "memory_bytes": 300 * MIB})
    assert "none has more than 300 MiB" in refusal(bob, "--allocation", own, "-n", 1,
                                                   "--mem-limit", "301M")
    assert "where 100 MiB is free" in refusal(bob, "-H", "n2:2", "-n", 2)
    limit = 'cat "/sys/fs/cgroup/memory$(sed -n s/.*:memory://p /proc/self/cgroup)/$0"'
    inside = bob.run("rankrun", "--allocation", own, "-n", 1, "sh", "-c", limit,
                     "memory.limit_in_bytes")
    assert inside.expect().lines == [str(150 * MIB)]

    waiting = bob.start("rankrun", "-H", "n1", "-n", 1, "--mem-limit", "200M", "true")
    waiting.wait_for_stderr("needs 200 MiB of memory on n1")
    gate.open()
    for job in holder, waiting:
        job.finish().expect()
    stop(hosts)


def test_a_job_has_its_cores_share_of_memory_and_processes(site: Site, programs: Path,
                                                           gate: Gate) -> None:
    # The folder is written as for version 2, like that of the sample configuration.
    with cgroup_v1("systemd") as unit:
        written = MOUNT / unit.relative_to(MOUNT / "systemd")
        hosts = site.hosts(1, node_settings=f'cgroup = "{written}"\nprocesses_per_core = 40\n'
                                            f"memory_per_core_bytes = {100 * MIB}")
        assert hosts.nodes()["n1"]["unenforced"] == []
        alice, bob = users_of(hosts, programs)
        bystander = bob.start("rankrun", "-n", 1, "sh", "-c", f"{gate}; {use_memory(60)}")
        gate.wait_for(1)
        greedy = alice.run("rankrun", "-n", 1, *use_memory(150).split()).expect(137)
        assert "memory" in greedy.stderr
        alice.run("rankrun", "-n", 1, "--mem-limit", "200M", *use_memory(150).split()).expect()
        forks = alice.run("rankrun", "-n", 1, "sh", "-c",
                          "for n in $(seq 60); do sleep 60 >/dev/null 2>&1 & done")
        assert forks.code != 0 and "Cannot fork" in forks.stderr
        gate.open()
        bystander.finish().expect()
        stop(hosts)


def test_jobs_on_the_same_cores_share_those_cores_memory(site: Site, programs: Path, v1: Path,
                                                         gate: Gate) -> None:
    hosts = site.hosts(1, node_settings=f'cgroup = "{v1}"\nmemory_bytes = {400 * MIB}')
    alice = User("alice", hosts, programs)
    cores = hosts.nodes()["n1"]["cores"]
    users_limit = v1 / f"user-{UIDS['alice']}/memory.limit_in_bytes"
    # The outer job has all of the node's memory, and its inner jobs must not wait for more.
    outer = alice.start("rankrun", "-n", 1, "--cpus-per-rank", cores, "rankrun", "-n", 1, gate)
    rank = gate.wait_for(1)[0]
    assert (MOUNT / "memory" / own_cgroup("memory", rank)).parent == users_limit.parent
    wait_until(lambda: abs(int(users_limit.read_text()) - 400 * MIB) < MIB, "the user's limit")
    assert hosts.nodes()["n1"]["free_memory_bytes"] < MIB
    alice.run("rankrun", "--if-busy", "share", "-n", 1, "true").expect()
    gate.open()
    outer.finish().expect()
    spawning = alice.run("rankrun", "-n", 1, "--cpus-per-rank", cores, "--mem-limit", "400M",
                         shutil.copy(mpi_program("dynamic"), programs), "spawn", 2)
    assert spawning.expect().stdout.count("merged=3") == 3
    too_much = alice.run("rankrun", "-n", 1, "--mem-limit", "100M",
                         "rankrun", "-n", 1, "--mem-limit", "101M", "true")
    assert "none has more than 100 MiB" in too_much.expect(125).stderr
    stop(hosts)


def test_a_compute_nodes_word_gives_no_more_than_its_job_or_allocation(
        site: Site, programs: Path, gate: Gate) -> None:
    machine = synthetic_topology(site.folder() / "machine.xml", "core:4 pu:1")
    hosts = site.hosts(2, node_settings=f'topology = "{machine}"')
    alice, bob = users_of(hosts, programs)

    def as_root_on_n1(user: str, *argv: object) -> tuple[int, str]:
        done = hosts.spawn(*map(str, argv), env={"RANKD_SOCKET": str(hosts.dir / "n1/rankd.sock"),
                                                 "PATH": f"{programs}:/usr/bin"},
                           prefix=["setpriv", "--reuid", user, "--regid=0", f"--groups=0,{TEAM}"]
                           ).finish()
        return done.code, done.stdout.strip() or done.stderr

    alice.run("rankrun", "--detach", "-H", "n1", "-n", 1, "echo", "older").expect()
    alice.run("rankctl", "wait", 1).expect()
    running = [alice.start("rankrun", "-H", "n1", "-n", 1, gate)]
    gate.wait_for(1)
    running.append(alice.start("rankrun", "-H", "n2", "-n", 1, gate))
    gate.wait_for(2)
    assert as_root_on_n1("alice", "rankrun", "-n", 1, "id", "-G") == (0, f"{UIDS['alice']} {TEAM}")
    code, text = as_root_on_n1("alice", "rankrun", "-H", "n2", "-n", 1, "true")
    assert code == 125 and "submit from a login node" in text
    for command in "attach 1", "show 1", "cancel 3":
        code, text = as_root_on_n1("alice", "rankctl", *command.split())
        assert code == 125 and "reach it from a login node" in text
    for job in "2", "4":
        assert as_root_on_n1("alice", "rankctl", "show", job)[0] == 0

    here = allocate(hosts, "bob", {"name": "n1", "cpus": "3"}, {"name": "n2", "cpus": "3"})
    elsewhere = allocate(hosts, "bob", {"name": "n2", "cpus": "2"})
    hosts.restart(CONTROLLER)
    assert as_root_on_n1("bob", "rankrun", "--allocation", here, "-H", "n2", "-n", 1,
                         "id", "-G") == (0, str(UIDS["bob"]))
    for options in ("--allocation", elsewhere), ():
        code, text = as_root_on_n1("bob", "rankrun", *options, "-n", 1, "true")
        assert code == 125 and "only for the job or allocation that you have on it" in text
    bob.run("rankrun", "--allocation", elsewhere, "-n", 1, "true").expect()
    gate.open()
    for started in running:
        started.finish().expect()


def test_a_sweeps_files_wait_for_no_core_and_keep_none_from_others(site: Site, programs: Path,
                                                                   gate: Gate) -> None:
    machine = synthetic_topology(site.folder() / "machine.xml", "core:1 pu:1")
    hosts = site.hosts(2, node_settings=f'topology = "{machine}"')
    alice, bob = users_of(hosts, programs)
    first = site.gate()
    holder = bob.start("rankrun", "-H", "n1", "-n", 1, first)
    first.wait_for(1)
    Path("input").write_text("data\n")
    sweep = alice.start("rankrun", "--array", "1-1", "--preload-files", "input", gate,
                        "sh", "-c", 'cat "$RANKD_FILES/input"')
    gate.wait_for(1)
    first.open()
    holder.finish().expect()
    bob.run("rankrun", "-H", "n1", "-n", 1, "--if-busy", "fail", "true").expect()
    refused = alice.run("rankctl", "exec", 2, "--rank", 0, "--", "true")
    assert "has no core to run a command on" in refused.expect(125).stderr
    gate.open()
    assert "data" in sweep.finish().expect().stdout
