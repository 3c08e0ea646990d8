"""GPUs as the daemons find them on a host, from imitations of their drivers' files."""

import json
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Gate, Launcher, Site, need_root, script, synthetic_topology, wait_until
from harness.bare_hosts import BareHosts
from harness.cgroups import cgroup_v1
from harness.cluster import CONTROLLER
from harness.gpus import add_device_file, imitate_gpus, seeing_gpus, uuid
from harness.users import User

CUDA = "CUDA_VISIBLE_DEVICES"
# Standalone, unbound ranks hold no cores, so only GPUs can keep these jobs apart.
ONE_GPU = ("--gpus-per-rank", 1, "--bind-to", "none", "--if-busy", "fail")


@pytest.fixture(autouse=True)
def root() -> None:
    need_root("to imitate GPUs")


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        yield hosts


def starter_giving(**variables: str) -> Path:
    """Like srun, it passes the caller's variables on, and sets these on each named host."""
    cases = "".join(f"{host}) {setting} ;;\n" for host, setting in variables.items())
    path = Path("starter").resolve()
    path.write_text(f'#!/bin/sh\ncase $1 in\n{cases}esac\nexec rsh "$@"\n')
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("vendor", ["nvidia", "amd", "intel-xe"])
def test_jobs_claim_a_gpu_whatever_number_it_has_for_them(standalone: Launcher, gate: Gate,
                                                          vendor: str) -> None:
    holder = standalone.start(*ONE_GPU, gate, prefix=seeing_gpus(vendor, usable=[2]))
    gate.wait_for(1)
    other = standalone.run(*ONE_GPU, "true", prefix=seeing_gpus(vendor, usable=[1])).expect()
    assert other.column("gpus") == ["0"]
    same = standalone.run("-n", 3, "--oversubscribe", *ONE_GPU, "true",
                          prefix=seeing_gpus(vendor, usable=[0, 1, 2])).expect(125)
    assert f"(the rankrun with pid {holder.pid}) holds GPU 2" in same.stderr
    gate.open()
    assert holder.finish().expect().column("gpus") == ["0"]


@pytest.mark.parametrize("vendor", ["intel-xe", "intel-i915"])
@pytest.mark.parametrize("mask, hierarchy", [("1.0,1.1", "COMPOSITE"), ("2,3", "FLAT")])
def test_a_rank_runs_on_each_tile(standalone: Launcher, vendor: str, mask: str,
                                  hierarchy: str) -> None:
    job = standalone.run("-n", 2, *ONE_GPU, "sh", "-c",
                         "echo $ZE_AFFINITY_MASK $ZE_FLAT_DEVICE_HIERARCHY",
                         env={"ZE_AFFINITY_MASK": mask}, prefix=seeing_gpus(vendor, 2))
    assert job.expect().lines == [f"{tile} {hierarchy}" for tile in mask.split(",")]
    assert job.column("gpus") == ["1", "1"]


@pytest.mark.parametrize("vendor, variable, first, second", [
    ("nvidia", CUDA, "0", "3"), ("nvidia", CUDA, uuid(0), uuid(3)),
    ("amd", "ROCR_VISIBLE_DEVICES", "0", "3"), ("amd", "ROCR_VISIBLE_DEVICES", uuid(0), uuid(3)),
    ("intel-xe", "ZE_AFFINITY_MASK", "0.1", "3.0")])
def test_each_host_chooses_within_its_own_grant(hosts: BareHosts, vendor: str, variable: str,
                                                first: str, second: str) -> None:
    for host in "head", "n2":
        imitate_gpus(hosts, host, vendor)
    job = hosts.run("--rsh", starter_giving(n2=f"export {variable}={second}"), "-H", "head:2,n2:2",
                    "--gpus-per-rank", 1, "-l", "printenv", variable, env={variable: first})
    assert job.expect().lines == [f"[0] {first}", f"[1] {second}"]
    assert job.column("gpus") == ["0", "3"]


def test_a_host_without_a_grant_ignores_the_first_hosts(hosts: BareHosts) -> None:
    imitate_gpus(hosts, "n1")
    run = ("--rsh", starter_giving(n1=f"unset {CUDA}"), "-H", "n1", "--gpus-per-rank", 2)
    assert hosts.run(*run, "printenv", CUDA, env={CUDA: "3"}).expect().lines == ["0,1"]
    chosen = hosts.run(*run, "-x", f"{CUDA}=1,2", "printenv", CUDA, env={CUDA: "3"})
    assert chosen.expect().lines == ["1,2"]


def test_slurms_word_is_taken_where_no_driver_shows_a_gpu(hosts: BareHosts) -> None:
    for host in hosts.names:
        imitate_gpus(hosts, host, count=0)
    run = ("-H", "n1,n2", "--gpus-per-rank", 1, "-l", "printenv", CUDA)
    starter = starter_giving(n1=f"export {CUDA}=0 SLURM_STEP_GPUS=0",
                             n2=f"export {CUDA}=3 SLURM_STEP_GPUS=3")
    assert hosts.run("--rsh", starter, *run).expect().lines == ["[0] 0", "[1] 3"]
    unvouched = hosts.run("--rsh", starter_giving(n1=f"export {CUDA}=0"), "-n", 1, *run)
    assert "n1 has 0 that the job may use" in unvouched.expect(125).stderr


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_gpu_is_offered_once_its_device_file_appears(site: Site, gate: Gate, vendor: str) -> None:
    cluster = site.hosts(1)
    cluster.kill("n1", number=signal.SIGTERM)
    imitate_gpus(cluster, "n1", vendor, usable=[])
    cluster.up()
    cluster.run("-n", 1, "--gpus-per-rank", 1, "true").expect(125)

    def appear(number: int, offered: str) -> None:
        add_device_file(cluster, "n1", number, vendor)
        wait_until(lambda: cluster.nodes()["n1"]["gpus"] == offered, f"GPUs {offered} on offer")

    appear(2, "0")
    # By default, the only GPU would have all of the cores.
    holder = cluster.start("-n", 1, "--gpus-per-rank", 1, "--cpus-per-rank", 1, gate)
    gate.wait_for(1)
    # The GPU that is held becomes number 1, and must not go to another job under that number.
    appear(1, "0-1")
    appear(3, "0-2")
    other = cluster.run("-n", 1, "--gpus-per-rank", 1, "--if-busy", "fail", "true").expect()
    assert other.column("gpus") == ["2"]
    gate.open()
    holder.finish().expect()
    assert cluster.run("-n", 1, "--gpus-per-rank", 3, "true").expect().column("gpus") == ["0-2"]


def test_torchs_local_rank_is_the_index_of_the_ranks_own_gpu(standalone: Launcher) -> None:
    job = standalone.run("--env-preset", "torch", "-n", 2, "--gpus-per-rank", 2,
                         "--bind-to", "none", "sh", "-c", f"echo $LOCAL_RANK ${CUDA}",
                         prefix=seeing_gpus("nvidia", usable=[0, 1, 2, 3])).expect()
    assert job.column("gpus") == ["0-1", "2-3"]
    assert job.lines == ["0 0,2,1,3", "1 0,2,1,3"]


@pytest.mark.parametrize("vendor, variable, lists", [
    ("nvidia", CUDA, ["3,1", "2,0"]), ("amd", "ROCR_VISIBLE_DEVICES", ["3,1", "2,0"]),
    ("intel-xe", "ZE_AFFINITY_MASK", ["0,1", "2,3"])])
def test_gpus_are_given_out_in_the_order_in_which_the_runtime_reads_a_list(
        standalone: Launcher, vendor: str, variable: str, lists: list[str]) -> None:
    job = standalone.run("-n", 2, "--gpus-per-rank", 2, "--bind-to", "none", "-l", "printenv",
                         variable, prefix=seeing_gpus(vendor),
                         env={variable: "3,1,2,0", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"})
    assert job.expect().lines == [f"[{rank}] {each}" for rank, each in enumerate(lists)]


@pytest.mark.parametrize("nothing", ["", "-1", "NoDevFiles"])
def test_a_schedulers_list_for_no_gpu_gives_none(hosts: BareHosts, nothing: str) -> None:
    imitate_gpus(hosts, "n1")
    run = ("--rsh", starter_giving(n1=f"export {CUDA}={nothing}"), "-H", "n1", "-n", 1)
    assert hosts.run(*run, "printenv", CUDA, env={CUDA: "0"}).expect().lines == [nothing]
    refused = hosts.run(*run, "--gpus-per-rank", 1, "true", env={CUDA: "0"}).expect(125)
    assert "n1 has 0 that the job may use" in refused.stderr


# The rank prints the bus of the device that Level Zero would choose by its variables.
@pytest.mark.parametrize("variables, buses, gpus", [
    ("", ["11", "12"], ["0", "1"]),
    ("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", ["11", "12"], ["0", "1"]),
    ("ZE_AFFINITY_MASK=1,2", ["12", "00"], ["1", "2"]),
    ("ZE_AFFINITY_MASK=1,2 ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", ["11", "12"], ["0", "1"])])
def test_an_integrated_gpu_does_not_shift_the_cards(hosts: BareHosts, variables: str,
                                                    buses: list[str], gpus: list[str]) -> None:
    imitate_gpus(hosts, "n1", "intel-i915", 3)
    hosts.spawn("rsh", "n1", "echo PCI_SLOT_NAME=0000:00:02.0 "
                ">/sys/class/drm/renderD128/device/uevent").finish().expect()
    rank = script(Path("rank").absolute(), """
        [ "${ZE_ENABLE_PCI_ID_DEVICE_ORDER:-0}" = 0 ] && set -- 11 12 00 || set -- 00 11 12
        shift $ZE_AFFINITY_MASK; echo $1""")
    starter = starter_giving(n1=f"export ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE {variables}")
    job = hosts.run("--rsh", starter, "-H", "n1:2", "-n", 2, *ONE_GPU, "-l", rank).expect()
    assert job.lines == [f"[{rank}] {bus}" for rank, bus in enumerate(buses)]
    assert job.column("gpus") == gpus


@pytest.mark.parametrize("lacks_files, chosen, is_woken", [
    (True, "1", True), (False, uuid(1), True), (False, "1", False)])
def test_nvidia_gpus_are_found_before_their_first_use(hosts: BareHosts, lacks_files: bool,
                                                      chosen: str, is_woken: bool) -> None:
    imitate_gpus(hosts, "head", count=2, usable=[] if lacks_files else [0, 1])
    facts = "/proc/driver/nvidia/gpus/0000:11:00.0/information"
    hosts.shell(f"sed -i 's/{uuid(1)}/GPU-????????-????/' {facts}").expect()
    script(Path("nvidia-smi"), f"""
        touch {Path.cwd()}/woken
        sed -i 's/GPU-?.*/{uuid(1)}/' {facts}
        for n in 0 1; do [ -e /dev/nvidia$n ] || mknod -m 666 /dev/nvidia$n c 195 $n; done""")
    job = hosts.run(*ONE_GPU, "printenv", CUDA,
                    env={CUDA: chosen, "PATH": f"{Path.cwd()}:{hosts.env['PATH']}"}).expect()
    assert (job.lines, job.column("gpus")) == ([chosen], ["1"])
    assert Path("woken").exists() == is_woken


def machine_with_gpus(site: Site, count: int) -> Path:
    """A topology of 8 cores."""
    path = synthetic_topology(site.folder() / "gpus.xml", "core:8 pu:1")
    gpus = "".join(f'<object type="OSDev" name="cuda{n}" osdev_type="1"/>' for n in range(count))
    head, end, tail = path.read_text().rpartition("</object>")
    path.write_text(head + gpus + end + tail)
    return path


def test_eight_mpi_ranks_share_four_gpus(standalone: Launcher, steps: Path) -> None:
    job = standalone.run("-n", 8, "--ranks-per-gpu", 2, steps, "init", "world",
                         f"run=echo gpu $RANKD_RANK ${CUDA}", "finalize", prefix=seeing_gpus())
    assert job.expect().stdout.count("size=8 sum=28") == 8
    assert [line for line in job.lines if line.startswith("gpu")] == [
        f"gpu {rank} {rank // 2}" for rank in range(8)]


def test_a_standalone_sweep_shares_a_gpu_and_keeps_other_launchers_off(standalone: Launcher,
                                                                       gate: Gate) -> None:
    one_gpu = seeing_gpus(count=1)
    sweep = standalone.start("--array", "1-3", "--ranks-per-gpu", 2, gate, "printenv", CUDA,
                             prefix=one_gpu)
    gate.wait_for(2)
    assert "GPU 0" in standalone.run(*ONE_GPU, "true", prefix=one_gpu).expect(125).stderr
    assert len(gate.arrivals()) == 2
    gate.open()
    assert sweep.finish().expect().lines == ["0"] * 3


def test_a_standalone_job_waits_for_seats_on_another_launchers_gpu(standalone: Launcher,
                                                                   gate: Gate) -> None:
    one_gpu = seeing_gpus(count=1)
    holder = standalone.start(*ONE_GPU, gate, prefix=one_gpu)
    gate.wait_for(1)
    waiter = standalone.start("-n", 2, "--ranks-per-gpu", 2, "printenv", CUDA, prefix=one_gpu)
    waiter.wait_for_stderr(f"(the rankrun with pid {holder.pid}) holds GPU 0")
    assert "is waiting" in waiter.stderr
    gate.open()
    holder.finish().expect()
    assert waiter.finish().expect().lines == ["0", "0"]


def test_a_standalone_job_takes_no_gpu_that_another_launcher_holds(standalone: Launcher,
                                                                   gate: Gate) -> None:
    whole, two_gpus = ("-n", 1, "--gpus-per-rank"), seeing_gpus(count=2)
    all_cores = ("--bind-to", "none")
    holder = standalone.start(*whole, 1, *all_cores, gate, prefix=two_gpus)
    gate.wait_for(1)
    assert standalone.run(*whole, 1, "printenv", CUDA, prefix=two_gpus).expect().lines == ["1"]
    shared = standalone.run(*whole, 2, "--if-busy", "share", "printenv", CUDA, prefix=two_gpus)
    assert shared.expect().lines == ["0,1"]
    waiter = standalone.start(*whole, 2, "printenv", CUDA, prefix=two_gpus)
    waiter.wait_for_stderr(f"(the rankrun with pid {holder.pid}) holds")
    assert "is waiting" in waiter.stderr and waiter.stdout == ""
    gate.open()
    holder.finish().expect()
    assert waiter.finish().expect().lines == ["0,1"]


def test_seats_outlast_the_controller_and_are_charged_for(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1, "--topology", machine_with_gpus(site, 2))
    cluster.restart(CONTROLLER, accounting_file=Path("accounts").absolute())
    task = "--ranks-per-gpu", 2, "--cpus-per-rank", 1
    assert "4 fit at once" in cluster.run("--array", "1-9", *task, "--dry-run", "true").stdout
    for _ in range(3):
        cluster.detach("-n", 1, *task, gate)
    gate.wait_for(3)
    cluster.restart(CONTROLLER)
    at_once = "--if-busy", "fail", "printenv", CUDA
    assert cluster.run("-n", 1, *task, *at_once).expect().lines == ["1"]
    for other in "-n 2 --ranks-per-gpu 2", "-n 1 --gpus-per-rank 1", "-n 1 --ranks-per-gpu 3":
        assert "holds" in cluster.run(*other.split(), *at_once).expect(125).stderr
    gate.open()
    cluster.run("-n", 4, *task, "true").expect()
    wait_until(lambda: Path("accounts").read_text().count("\n") == 5, "the accounting lines")
    lines = [json.loads(line) for line in Path("accounts").read_text().splitlines()]
    shares = [(line["gpus"], line.get("charged_gpus")) for line in lines]
    assert sorted(shares) == [(1, 0.5)] * 4 + [(2, None)]
    charged = sum(line.get("charged_gpus", line["gpus"]) * line["seconds"] for line in lines)
    usage = json.loads(cluster.ctl("usage", "--json").out)["usage"]
    assert sum(day["gpu_seconds"] for day in usage) == pytest.approx(charged, abs=0.01)


def test_a_job_inside_a_task_uses_the_tasks_seat(site: Site, gate: Gate) -> None:
    cluster = site.cluster(1, "--topology", machine_with_gpus(site, 1))
    inner = "rankrun", "-n", 1, "--gpus-per-rank", 1, "--if-busy", "fail", gate, "printenv", CUDA
    first = cluster.start("-n", 1, "--ranks-per-gpu", 2, *inner)
    gate.wait_for(1)
    sweep = cluster.start("--array", "1-2", "--ranks-per-gpu", 2, *inner)
    gate.wait_for(2)
    cluster.run("-n", 1, "--ranks-per-gpu", 2, "--if-busy", "fail", "true").expect(125)
    gate.open()
    assert first.finish().expect().lines + sweep.finish().expect().lines == ["0"] * 3


def test_users_never_share_a_gpu_and_a_shared_one_counts_once(site: Site, programs: Path,
                                                              folder: Path, gate: Gate) -> None:
    folder.chmod(0o1777)
    hosts = site.hosts(1)
    imitate_gpus(hosts, "n1", count=2)
    alice, bob = User("alice", hosts, programs), User("bob", hosts, programs)
    task = "rankrun", "-n", 1, "--ranks-per-gpu", 4, "--cpus-per-rank", 1, "--if-busy", "fail"
    show = "sh", "-c", f"echo ${CUDA} $(for n in 0 1; do test -r /dev/nvidia$n && echo $n; done)"
    with cgroup_v1("pids") as cgroup:
        hosts.restart("n1", cgroup=cgroup)
        hosts.restart(CONTROLLER, "[limits.each_user]\ngpus = 1")
        holder = alice.start(*task, gate)
        gate.wait_for(1)
        assert alice.run(*task, *show).expect().lines == ["0 0"]
        assert bob.run(*task, *show).expect().lines == ["0 1"]
        assert "holds" in bob.run(*task, *show, env={CUDA: "0"}).expect(125).stderr
        gate.open()
        holder.finish().expect()
        hosts.kill(*hosts.daemons, number=signal.SIGTERM)


def test_mig_instances_are_given_out_and_claimed_as_gpus(standalone: Launcher, gate: Gate) -> None:
    old, new = f"MIG-{uuid(1)}/2/0", "MIG-c788539f-c1ea-5a36-8b4d-9b07d024b1bb"
    cards = seeing_gpus(count=2)
    both = {CUDA: f"{new},{old}"}
    job = standalone.run(*ONE_GPU, "-l", "rankrun", *ONE_GPU, "--env-preset", "torch", "sh", "-c",
                         f"echo ${CUDA} $LOCAL_RANK", env=both, prefix=cards).expect()
    assert (job.lines, job.column("gpus")) == ([f"[0] {new} 0", f"[1] {old} 0"], ["0", "1"])
    job = standalone.run(*ONE_GPU, "--env-preset", "torch", "sh", "-c", f"echo ${CUDA} $LOCAL_RANK",
                         env=both, prefix=cards).expect()
    assert job.lines == [f"{old} 0", f"{new} 0"]
    holder = standalone.start(*ONE_GPU, gate, env={CUDA: new}, prefix=cards)
    gate.wait_for(1)
    other = standalone.run("-n", 1, *ONE_GPU, "printenv", CUDA, env=both, prefix=cards)
    assert other.expect().lines == [old]
    gate.open()
    holder.finish().expect()


def test_each_host_has_its_starters_mig_instances_beside_their_cards(hosts: BareHosts) -> None:
    for host in "n1", "n2":
        imitate_gpus(hosts, host, count=2 if host == "n1" else 0)
    hosts.spawn("rsh", "n1", "mount -t tmpfs tmpfs /sys/bus/pci/devices; cd /sys/bus/pci/devices; "
                "for n in 0 1; do mkdir 0000:1$n:00.0; echo $n >0000:1$n:00.0/local_cpulist; done"
                ).finish().expect()
    script(Path("nvidia-smi"), f"""
        echo 'GPU 0: A100 (UUID: {uuid(0)})'; echo '  MIG 1g.5gb Device 0: (UUID: MIG-a0)'
        echo 'GPU 1: A100 (UUID: {uuid(1)})'; echo '  MIG 1g.5gb Device 0: (UUID: MIG-b0)'""")
    starter = script(Path("starter").absolute(), f"""
        case $1 in
        n1) export {CUDA}=MIG-b0,MIG-a0 PATH={Path.cwd()}:$PATH ;;
        n2) export {CUDA}=MIG-c0 SLURM_STEP_GPUS=4 ;;
        esac
        exec rsh "$@" """)
    job = hosts.run("--rsh", starter, "-H", "n1:2,n2", "--gpus-per-rank", 1, "-l", "printenv", CUDA)
    assert job.expect().lines == ["[0] MIG-b0", "[1] MIG-a0", "[2] MIG-c0"]
    assert job.column("cpus")[:2] == ["1", "0"]
