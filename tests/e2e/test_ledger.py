"""Who holds which core and GPU, on synthetic nodes with 2 packages of 4 cores."""

import json
import re
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import Cluster, Gate, Site, ids, mpi_program, synthetic_topology


def held(cluster: Cluster, node: str = "n1") -> dict[str, str]:
    return {holding["job"]: holding["cpus"] for holding in cluster.nodes()[node]["held"]}


def test_two_four_rank_jobs_on_one_eight_core_host(cluster: Cluster, gate: Gate) -> None:
    jobs = [cluster.start("--host", "n1:8", "-n", 4, gate) for _ in range(2)]
    gate.wait_for(8)
    ledger = held(cluster)
    listing = cluster.ctl("nodes").expect().stdout
    assert (cluster.nodes()["n1"]["free_cpus"], cluster.nodes()["n2"]["free_cpus"]) == ("", "0-7")
    gate.open()
    ended = [job.finish().expect() for job in jobs]
    assert sorted(int(cpu) for job in ended for cpu in job.column("cpus")) == list(range(8))
    for job in ended:
        number = job.report["job"]
        assert ids(ledger[number]) == set(map(int, job.column("cpus")))
        assert re.search(f"job {number}\\b.*{ledger[number]}", listing)


def test_cores_are_free_when_rankrun_returns(cluster: Cluster) -> None:
    for _ in range(10):
        cluster.run("-n", 16, "--if-busy", "fail", "true").expect()


def test_unbound_job_holds_all_that_it_may_run_on(cluster: Cluster, gate: Gate) -> None:
    job = cluster.start("--host", "n1", "--bind-to", "none", gate)
    gate.wait_for(1)
    assert list(held(cluster).values()) == ["0-7"]
    gate.open()
    job.finish().expect()


def test_if_busy(cluster: Cluster, site: Site, gate: Gate) -> None:
    holder = cluster.detach("-n", 16, gate)
    gate.wait_for(16)
    assert f"job {holder}" in cluster.run("-n", 1, "--if-busy", "fail", "true").expect(125).stderr

    sharing = site.gate()
    sharer = cluster.start("-n", 2, "--if-busy", "share", sharing)
    sharing.wait_for(2)
    assert held(cluster) == {holder: "0-7", cluster.last_job(): "0-1"}

    waiter = cluster.start("-n", 16, "true")
    waiter.wait_for_stderr("is waiting")
    assert f"job {holder}" in waiter.stderr
    assert cluster.jobs()[-1]["state"] == "waiting"
    gate.open()
    waiter.finish().expect()
    sharing.open()
    sharer.finish().expect()


def test_waiting_jobs_start_in_arrival_order(cluster: Cluster, gate: Gate) -> None:
    holder = cluster.start("--host", "n1:8", "-n", 7, gate)
    gate.wait_for(7)
    waiters = []
    for name, size in ("large", 8), ("small", 1), ("last", 8):
        waiters.append(cluster.start("--host", "n1:8", "-n", size, "sh", "-c",
                                     f"echo {name} >>order"))
        waiters[-1].wait_for_stderr("is waiting")
    assert cluster.run("--host", "n2", "true").expect().stderr == ""
    gate.open()
    for job in holder, *waiters:
        job.finish().expect()
    assert Path("order").read_text().split() == 8 * ["large"] + ["small"] + 8 * ["last"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_waiting_job_leaves_the_queue_with_its_rankrun(cluster: Cluster, gate: Gate,
                                                       number: int) -> None:
    holder = cluster.start("-n", 15, gate)
    gate.wait_for(15)
    first = cluster.start("-n", 16, "touch", "ran")
    first.wait_for_stderr("is waiting")
    second = cluster.start("-n", 1, "true")
    second.wait_for_stderr("is waiting")
    first.signal(number)
    first.finish().expect(130 if number == signal.SIGINT else -number)
    second.finish().expect()
    gate.open()
    holder.finish().expect()
    assert not Path("ran").exists()


def test_explicit_collision_names_the_job(cluster: Cluster, gate: Gate) -> None:
    Path("ranks").write_text("rank 0=n2 slot=5\n")
    holder = cluster.detach("--rankfile", "ranks", gate)
    gate.wait_for(1)
    assert held(cluster, "n2") == {holder: "5"}
    refused = cluster.run("--rankfile", "ranks", "--if-busy", "fail", "true").expect(125)
    waiter = cluster.start("--rankfile", "ranks", "true")
    waiter.wait_for_stderr(f"job {holder}")
    assert f"job {holder}" in refused.stderr and "n2" in refused.stderr
    gate.open()
    assert waiter.finish().expect().column("cpus") == ["5"]


def test_dry_run_avoids_held_cores_and_holds_none(cluster: Cluster, gate: Gate) -> None:
    holder = cluster.detach("--host", "n1:8", "-n", 4, gate)
    gate.wait_for(4)
    plan = cluster.run("--dry-run", "--json", "--host", "n1:8", "-n", 4, "touch", "ran").expect()
    planned = {int(rank["cpus"]) for rank in json.loads(plan.out)["ranks"]}
    assert planned == set(range(8)) - ids(held(cluster)[holder])
    assert cluster.last_job() == holder and not Path("ran").exists()
    gate.open()
    cluster.ctl("wait", holder).expect()


@pytest.mark.parametrize("outer_size", [1, 16], ids=["free-cores", "no-free-cores"])
def test_rankrun_that_leaves_its_rank(cluster: Cluster, outer_size: int) -> None:
    job = cluster.run("-n", outer_size, "sh", "-c", f"""[ $RANKD_RANK != 0 ] ||
        exec env -u RANKD_PARENT rankrun --report inner.json -n 2 -ppn 1 {mpi_program()} \\
          init world finalize""")
    assert job.expect().lines == [f"rank={rank} size=2 sum=1 shared=1 app=0" for rank in range(2)]
    inner = json.loads(Path("inner.json").read_text())["ranks"][0]
    assert outer_size == 16 or inner["cpus"] != job.column("cpus")[0]


def test_machinefile_spread_can_be_seen(cluster: Cluster) -> None:
    Path("hosts").write_text("n1\nn2\n")
    job = cluster.run("-np", 4, "-machinefile", "hosts", "--map-by", "ppr:1:package",
                      "--display-map", "--report-bindings", "true").expect()
    lines = re.sub(r" \(pid \d+\)", "", job.stderr).splitlines()
    assert re.fullmatch("4 ranks on 2 hosts, spread evenly.*", lines[0])
    assert lines[4:7] == ["n2: 2 ranks (2-3)", "  package 0 (1 rank): [2][2][2][2]",
                          "  package 1 (1 rank): [3][3][3][3]"]
    assert lines[-1] == "rank 3 on n2 is bound to CPUs 4-7: [./././.][B/B/B/B]"
    uneven = cluster.run("-np", 9, "-machinefile", "hosts", "--display-map", "true").expect()
    assert "spread unevenly: 1 to 8 on each" in uneven.stderr


def gpu_cluster(site: Site, *back_ends: str) -> Cluster:
    """One node, with GPUs 2-3 by the first package and GPUs 0-1 by the second."""
    path = synthetic_topology(Path("gpus.xml").resolve(), "package:2 [numa] core:4 pu:1")
    machine = ElementTree.parse(path)
    for package, numbers in zip(machine.findall(".//object[@type='Package']"), ("23", "01")):
        for name in (back_end + number for number in numbers for back_end in back_ends):
            ElementTree.SubElement(package, "object", type="OSDev", name=name, osdev_type="1")
    machine.write(path, encoding="UTF-8", xml_declaration=True)
    return site.cluster(1, "--topology", path)


@pytest.mark.parametrize("back_ends, variable", [
    (["cuda", "nvml"], "CUDA_VISIBLE_DEVICES"), (["rsmi"], "ROCR_VISIBLE_DEVICES"),
    (["ze"], "ZE_AFFINITY_MASK")], ids=["nvidia", "amd", "intel"])
def test_each_rank_gets_its_own_gpu_and_near_cores(site: Site, back_ends: list[str],
                                                   variable: str) -> None:
    cluster = gpu_cluster(site, *back_ends)
    job = cluster.run("-n", 4, "--gpus-per-rank", 1, "-l", "printenv", variable).expect()
    assert job.lines == [f"[{rank}] {gpu}" for rank, gpu in enumerate(job.column("gpus"))]
    assert sorted(job.column("gpus")) == ["0", "1", "2", "3"]
    for rank in job.report["ranks"]:
        assert ids(rank["cpus"]) <= ids("4-7" if rank["gpus"] in "01" else "0-3")
    cluster.run("-n", 5, "--gpus-per-rank", 1, "true").expect(125)

    within = cluster.run("-n", 2, "--gpus-per-rank", 1, "printenv", variable, env={variable: "1,3"})
    assert within.expect().lines == ["1", "3"]


def test_gpus_are_held_in_the_ledger(site: Site, gate: Gate) -> None:
    cluster = gpu_cluster(site, "cuda")
    holder = cluster.detach("-n", 1, "--gpus-per-rank", 3, gate)
    gate.wait_for(1)
    taken = ids(cluster.nodes()["n1"]["held"][0]["gpus"])
    other = cluster.run("-n", 1, "--gpus-per-rank", 1, "true").expect()
    assert len(taken) == 3 and taken | ids(other.column("gpus")[0]) == {0, 1, 2, 3}
    waiter = cluster.start("-n", 2, "--gpus-per-rank", 1, "true")
    waiter.wait_for_stderr(f"job {holder}")
    gate.open()
    waiter.finish().expect()
