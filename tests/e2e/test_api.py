"""What a resource manager does through rankd.v1.Controller."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from harness import LIMIT, Gate, Json, PersonalCluster, Site, synthetic_topology, wait_until
from harness.api import Api, refusal, restart, spec, word

N1: Json = {"name": "n1"}


@pytest.fixture
def api(cluster: PersonalCluster) -> Iterator[Api]:
    api = Api(cluster)
    yield api
    for allocation in api.ListAllocations().allocations:
        api.ReleaseAllocation(allocation=allocation.id)


@pytest.fixture
def gpu_api(site: Site, folder: Path) -> Api:
    """One node with 2 packages, each of 2 cores of 2 threads, and with GPUs 0 to 3."""
    path = synthetic_topology(folder / "gpus.xml", "package:2 [numa] core:2 pu:2")
    gpus = "".join(f'<object type="OSDev" name="cuda{gpu}" osdev_type="1"/>' for gpu in range(4))
    head, end, tail = path.read_text().rpartition("</object>")
    path.write_text(head + gpus + end + tail)
    return Api(site.cluster(1, "--topology", path))


def places(api: Api, job: int) -> list[tuple[str, str]]:
    return [(rank.host, rank.binding.cpus) for rank in api.ListRanks(job=job).ranks]


def layout(**fields: Any) -> Json:
    return {"placement": {"layout": fields}}


def one_place(**fields: Any) -> Json:
    return {"placement": {"ranks": [{"host": "n1", **fields}]}}


def test_a_policy_places_an_mpi_job_inside_its_allocation(api: Api, steps: Path) -> None:
    allocation = api.allocate({"name": "n1", "cpus": "2-3"}, {"name": "n2", "cpus": "6-7"})
    environment = [f"{name}={value}".encode() for name, value in api.cluster.env.items()]
    job = api.submit(spec(steps, "init", "world", "finalize", size=0, environment=environment,
                          **layout(mapping={"order": "ORDER_NODE"})), allocation=allocation)
    assert api.wait(job).exit_code == 0
    assert places(api, job) == [("n1", "2"), ("n2", "6"), ("n1", "3"), ("n2", "7")]
    assert api.lines(job, 2) == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]
    assert refusal(api.submit, spec("true", size=5), allocation=allocation).startswith(
        "INVALID_ARGUMENT: 5 ranks do not fit in 4 slots")


def test_a_plan_can_be_made_in_an_allocation(api: Api) -> None:
    allocation = api.allocate({"name": "n2", "cpus": "6-7"})
    plan = api.PlanJob(spec=spec("true", size=0), allocation=allocation).plan
    assert [(node.host, node.held_cpus) for node in plan.nodes] == [("n2", "6-7")]
    assert "do not fit" in refusal(api.PlanJob, spec=spec("true", size=3), allocation=allocation)
    assert refusal(api.PlanJob, spec=spec("true"), allocation=10**9).startswith("NOT_FOUND")


def test_each_rank_gets_the_host_and_cpus_given_for_it(api: Api) -> None:
    allocation = api.allocate({"name": "n1", "cpus": "0-3"}, {"name": "n2", "cpus": "4-5"})
    wanted = [("n2", "5"), ("n1", "0,3"), ("n1", "1-2")]
    ranks = [{"host": host, "cpus": cpus} for host, cpus in wanted]
    job = api.submit(spec("sh", "-c", "echo $RANKD_RANK $RANKD_HOST $RANKD_CPUS", size=3,
                          placement={"ranks": ranks}), allocation=allocation)
    api.wait(job)
    assert places(api, job) == wanted
    assert api.lines(job, 2) == ["0 n2 5", "1 n1 0,3", "2 n1 1-2"]
    outside = spec("true", **one_place(cpus="4"))
    assert refusal(api.submit, outside, allocation=allocation).startswith("INVALID_ARGUMENT")


def test_the_kernel_binds_a_rank_to_its_cpu(site: Site) -> None:
    api = Api(site.cluster(1))
    cpu = str(max(os.sched_getaffinity(0)))
    job = api.submit(spec("grep", "Cpus_allowed_list", "/proc/self/status", **one_place(cpus=cpu)),
                     allocation=api.allocate({"name": "n1", "cpus": cpu}))
    api.wait(job)
    assert api.lines(job) == [f"Cpus_allowed_list:\t{cpu}"]
    assert api.ListRanks(job=job).ranks[0].start.cpus == cpu


def test_jobs_keep_to_the_memory_nodes_and_gpus_of_their_allocation(gpu_api: Api) -> None:
    api = gpu_api
    allocation = api.allocate({"name": "n1", "cpus": "4-7", "mems": "1", "gpus": "2-3"})
    rules = layout(gpus_per_rank=1, mem_policy="MEMORY_POLICY_INTERLEAVE")
    job = api.submit(spec("printenv", "CUDA_VISIBLE_DEVICES", size=2, **rules),
                     allocation=allocation)
    api.wait(job)
    assert [(rank.binding.cpus, rank.binding.mems, rank.binding.gpus)
            for rank in api.ListRanks(job=job).ranks] == [("4-5", "1", "2"), ("6-7", "1", "3")]
    assert api.lines(job) == ["2", "3"]
    for outside in {"mems": "0"}, {"gpus": "1"}:
        request = spec("true", **one_place(cpus="4", **outside))
        assert refusal(api.submit, request, allocation=allocation).startswith("INVALID_ARGUMENT")


def test_allocations_share_no_cpu_core_or_gpu(gpu_api: Api) -> None:
    api = gpu_api
    first = api.allocate({"name": "n1", "cpus": "0-2", "gpus": "0"})
    for cpus, gpus, held in [("1-5", "", "CPUs 0-2"), ("3", "", "CPUs 2"), ("4", "0-1", "GPUs 0"),
                             ("", "", "CPUs 0-2")]:
        assert (refusal(api.allocate, {"name": "n1", "cpus": cpus, "gpus": gpus})
                == f"FAILED_PRECONDITION: host n1: allocation {first} holds {held}")
    api.allocate({"name": "n1", "cpus": "4-7", "gpus": "1"})
    api.ReleaseAllocation(allocation=first)
    api.allocate({"name": "n1", "cpus": "0-3", "gpus": "0"})


def test_other_jobs_and_allocations_keep_off_each_other(api: Api, gate: Gate) -> None:
    api.allocate({"name": "n1", "cpus": "0-6"})
    job = api.submit(spec(gate))
    gate.wait_for(1)
    assert places(api, job) == [("n1", "7")]
    assert refusal(api.allocate, {"name": "n2"}, {"name": "n1", "cpus": "7"}) == (
        f"FAILED_PRECONDITION: host n1: job {job} holds CPUs 7")
    assert len(api.ListAllocations().allocations) == 1
    gate.open()
    api.wait(job)


def test_a_job_that_shares_keeps_off_allocations(api: Api) -> None:
    api.allocate({"name": "n1", "cpus": "0-6"})
    job = api.submit(spec("true", size=2, placement={
        "if_busy": "IF_BUSY_SHARE", "hosts": [{"name": "n1", "slots": 2}]}))
    api.wait(job)
    assert places(api, job) == 2 * [("n1", "7")]


def test_a_release_cancels_running_and_waiting_jobs(api: Api, gate: Gate) -> None:
    allocation = api.allocate({"name": "n1", "cpus": "0"})
    jobs = [api.submit(spec(gate), allocation=allocation) for _ in range(2)]
    gate.wait_for(1)
    assert [api.state(job) for job in jobs] == ["JOB_STATE_RUNNING", "JOB_STATE_WAITING"]
    impatient = spec("true", placement={"if_busy": "IF_BUSY_FAIL"})
    assert refusal(api.submit, impatient, allocation=allocation).startswith("RESOURCE_EXHAUSTED")
    for _ in range(2):
        api.ReleaseAllocation(allocation=allocation)
    assert [word(api.wait(job), "stop_reason") for job in jobs] == 2 * ["STOP_REASON_CANCELLED"]
    assert not any(node.holdings for node in api.ListNodes().nodes)
    assert refusal(api.submit, spec("true"), allocation=allocation).startswith("NOT_FOUND")


def test_a_watch_starts_at_any_offset(api: Api, gate: Gate) -> None:
    job = api.submit(spec(gate))
    gate.wait_for(1)
    so_far = list(api.WatchJob(job=job, no_follow=True))
    starts = range(len(so_far) + 4)
    watches = [api.WatchJob(job=job, offset=offset) for offset in starts]
    assert api.state(job) == "JOB_STATE_RUNNING"
    gate.open()
    seen = [list(watch) for watch in watches]
    events = seen[0]
    assert [event.offset for event in events] == list(range(len(events)))
    kinds = [event.WhichOneof("kind") for event in events]
    assert kinds[:2] + kinds[-1:] == ["submitted", "planned", "ended"]
    assert events[:len(so_far)] == so_far
    assert seen == [events[offset:] for offset in starts]
    assert seen == [list(api.WatchJob(job=job, offset=offset)) for offset in starts]


def test_a_watcher_that_leaves_stops_nothing(api: Api, gate: Gate) -> None:
    job = api.submit(spec(gate))
    watch = api.WatchJob(job=job)
    next(watch)
    watch.cancel()
    gate.wait_for(1)
    gate.open()
    assert api.wait(job).exit_code == 0


def test_output_is_read_while_the_job_runs_and_afterwards(api: Api, gate: Gate) -> None:
    job = api.submit(spec("sh", "-c", f"echo early >&2; {gate}; seq 1000000"))
    wait_until(lambda: len(api.ReadOutput(job=job).output), "the first line")
    first = api.ReadOutput(job=job)
    assert [(word(each, "stream"), each.data) for each in first.output] == [
        ("STREAM_STDERR", b"early\n")]
    assert not first.end
    gate.open()
    api.wait(job)
    rest = b"".join(each.data for each in api.output(job, offset=first.next_offset))
    assert rest == subprocess.check_output(["seq", "1000000"])
    for wrong in {"node": 1}, {"offset": first.output[0].ByteSize() // 2}, {"offset": 2**64 - 1}:
        assert refusal(api.ReadOutput, job=job, **wrong).startswith("INVALID_ARGUMENT"), wrong


def test_a_signal_reaches_every_rank_and_ends_nothing(api: Api) -> None:
    script = ("import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {s.SIGUSR1});"
              "print('ready', flush=True); print(s.sigwait({s.SIGUSR1}).name)")
    job = api.submit(spec(sys.executable, "-c", script, size=2))
    wait_until(lambda: len({each.rank for each in api.ReadOutput(job=job).output}) == 2, "ranks")
    for number in 0, 65, 2**32 - 1:
        assert refusal(api.SignalJob, job=job, signal=number).startswith("INVALID_ARGUMENT")
    api.SignalJob(job=job, signal=signal.SIGUSR1)
    assert api.wait(job).exit_code == 0
    assert api.lines(job) == ["SIGUSR1", "SIGUSR1", "ready", "ready"]
    assert refusal(api.SignalJob, job=job, signal=1) == f"FAILED_PRECONDITION: job {job} has ended"


@pytest.mark.parametrize("how, code", [({}, 143), ({"signal": 2}, 130), ({"force": True}, 137)])
def test_a_cancelled_job_stops(api: Api, gate: Gate, how: Json, code: int) -> None:
    job = api.submit(spec(gate, size=2))
    gate.wait_for(2)
    api.CancelJob(job=job, **how)
    result = api.wait(job)
    assert (result.exit_code, word(result, "stop_reason")) == (code, "STOP_REASON_CANCELLED")
    assert [(word(row, "outcome"), row.ranks) for row in result.histogram] == [
        ("OUTCOME_STOPPED", "0-1")]
    api.CancelJob(job=job)
    assert api.GetJob(job=job).result == result


def test_the_result_sums_up_the_status_of_each_rank(api: Api) -> None:
    job = api.submit(spec("sh", "-c", "exit $((RANKD_RANK % 3))", size=10,
                          ending={"exit_policy": "EXIT_POLICY_MAX"}))
    api.wait(job)
    answer = api.GetJob(job=job)
    assert (answer.summary.hosts, answer.summary.size, answer.result.exit_code) == ("n[1-2]", 10, 2)
    assert [(row.code, row.ranks) for row in answer.result.histogram] == [
        (0, "0,3,6,9"), (1, "1,4,7"), (2, "2,5,8")]
    assert [(rank.rank, word(rank.end, "outcome"), rank.end.code)
            for rank in api.ListRanks(job=job).ranks] == [
        (rank, "OUTCOME_EXITED", rank % 3) for rank in range(10)]


def test_the_result_names_the_rank_that_failed(api: Api, gate: Gate) -> None:
    job = api.submit(spec("sh", "-c", f"[ $RANKD_RANK = 1 ] && kill -USR2 $$; exec {gate}", size=3))
    result = api.wait(job)
    assert (result.exit_code, result.cause.rank, result.cause.end.signal) == (140, 1, 12)


def test_a_repeated_key_launches_nothing_even_after_a_restart(site: Site, gate: Gate) -> None:
    api = Api(site.cluster(1, topology="core:8 pu:1"))

    def ask(api: Api) -> tuple[int, int]:
        allocation = api.allocate(N1, idempotency_key="k")
        return allocation, api.submit(spec(gate), allocation=allocation, idempotency_key="k")

    with ThreadPoolExecutor(8) as pool:
        [(allocation, job)] = set(pool.map(ask, 8 * [api]))
    gate.wait_for(1)
    api = restart(api.cluster)
    assert ask(api) == (allocation, job)
    assert refusal(api.allocate, N1).startswith("FAILED_PRECONDITION")
    gate.open()
    assert api.wait(job).exit_code == 0
    api.ReleaseAllocation(allocation=allocation)
    api = restart(api.cluster)
    assert ask(api) == (allocation, job)
    assert len(gate.arrivals()) == len(api.ListJobs().jobs) == 1
    assert not api.ListAllocations().allocations


def test_listings_come_in_pages(site: Site, gate: Gate) -> None:
    api = Api(site.cluster(3, topology="core:8 pu:1"))
    for cpu in range(4):
        api.allocate({"name": "n3", "cpus": str(cpu)})
    for program in "true", str(gate), "true", str(gate), "true":
        job = api.submit(spec(program, size=5))
        if program == "true":
            api.wait(job)

    def pages(method: str, field: str, key: str, **request: Any) -> list[list[Any]]:
        response = getattr(api, method)(page_size=2, **request)
        token = response.next_page_token
        rest = pages(method, field, key, **request | {"page_token": token}) if token else []
        return [[getattr(item, key) for item in getattr(response, field)], *rest]

    assert pages("ListJobs", "jobs", "job") == [[5, 4], [3, 2], [1]]
    assert pages("ListJobs", "jobs", "job", active_only=True) == [[4, 2]]
    assert pages("ListRanks", "ranks", "rank", job=1) == [[0, 1], [2, 3], [4]]
    assert pages("ListNodes", "nodes", "name") == [["n1", "n2"], ["n3"]]
    assert pages("ListAllocations", "allocations", "id") == [[1, 2], [3, 4]]
    assert len(api.ListJobs(page_size=2**32 - 1).jobs) == 5
    for method in api.ListJobs, api.ListAllocations:
        assert refusal(method, page_token="x").startswith("INVALID_ARGUMENT")
    gate.open()


def test_what_does_not_exist_is_not_found(api: Api) -> None:
    for method in "GetJob", "WatchJob", "ListRanks", "SignalJob", "CancelJob", "ReadOutput":
        for job in 0, 2**64 - 1:
            assert refusal(getattr(api, method), job=job) == f"NOT_FOUND: there is no job {job}"
    for answer in (refusal(api.ReleaseAllocation, allocation=10**9),
                   refusal(api.submit, spec("true"), allocation=10**9),
                   refusal(api.submit, spec("true"), user="no such user"),
                   refusal(api.allocate, {"name": "n9"}), refusal(api.DrainNodes, hosts="n9")):
        assert answer.startswith("NOT_FOUND")


def test_only_a_passing_outage_is_unavailable(site: Site) -> None:
    api = Api(site.cluster(2, topology="core:2 pu:1"))
    api.DrainNodes(hosts="n1")
    on_n1 = spec("true", placement={"hosts": [N1]})
    assert refusal(api.allocate, N1) == "FAILED_PRECONDITION: host n1: it is drained"
    assert refusal(api.submit, on_n1) == "FAILED_PRECONDITION: host n1 is drained"
    api.DrainNodes(hosts="n1", resume=True)
    assert api.wait(api.submit(on_n1)).exit_code == 0
    api.cluster.kill("n2")
    wait_until(lambda: word(api.ListNodes().nodes[1], "state") == "NODE_STATE_SILENT", "silence")
    assert refusal(api.allocate, {"name": "n2"}).startswith("UNAVAILABLE")


HUGE = 2**32 - 1
NONSENSE: list[Json] = [
    {"apps": []}, {"apps": [{}]}, {"apps": [{"argv": [b""]}]}, {"apps": [{"argv": [b"a\0b"]}]},
    {"apps": [{"argv": [b"true"], "environment": [b"\xff" * 100_000]}]},
    {"apps": [{"argv": [b"true", b"%{"]}], "expand": True},
    {"apps": [{"argv": [b"true"], "placement": {"layout": {"numbering": -1}}}]},
    {"size": HUGE}, {"size": 2**24}, {"size": 2**24, "placement": {"oversubscribe": True}},
    {"directory": b"relative"}, {"umask": HUGE}, {"limits": [{"name": "STACK"}]},
    {"ending": {"exit_policy": 99}}, {"streams": {"stdin_ranks": f"0-{HUGE}"}},
    {"overrides": [{"ranks": "7"}]}, {"overrides": [{"ranks": "x"}]}, {"overrides": [{}]},
    {"placement": {"dialect": 99}}, {"placement": {"if_busy": -1}},
    {"placement": {"hosts": [{"name": ""}]}}, {"placement": {"hosts": [{"name": f"+n{HUGE}"}]}},
    {"placement": {"hosts": [N1 | {"slots": HUGE}]}, "size": 0},
    {"placement": {"grant": [N1 | {"cpus": "3-1"}]}},
    one_place(cpus=f"0-{HUGE}"), one_place(cpus="0", mems=f"0-{HUGE}"),
    one_place(cpus="0", gpus="0"), one_place(cpus="0", mem_policy=9),
    one_place(cores=[{"package": HUGE}]), one_place(cpus="0") | {"size": 2},
    layout(cpus_per_rank=HUGE), layout(gpus_per_rank=HUGE), layout(core_list=f"0-{HUGE}"),
    layout(mapping={"level": 99}), layout(domains={"size": HUGE}), layout(domains={"shape": 9}),
    layout(lists={"cpus": ["x"]}), layout(mem_policy=99),
]


@pytest.mark.parametrize("fields", NONSENSE, ids=lambda fields: str(fields)[:80])
def test_a_nonsensical_spec_is_refused(api: Api, fields: Json) -> None:
    # A plan comes first, since it would start nothing.
    for method in api.PlanJob, api.SubmitJob:
        assert refusal(method, spec=spec("true", **fields)).startswith("INVALID_ARGUMENT")


def test_a_time_that_would_overflow_is_refused(api: Api) -> None:
    for ending in {"timeout_ms": 2**64 - 1}, {"grace_ms": 2**63}:
        assert refusal(api.submit, spec("true", ending=ending)).startswith("INVALID_ARGUMENT")


@pytest.mark.parametrize("fields, why", [
    ({"overrides": [{"ranks": "0", "argv": [b"%{1/rank}"]}], "expand": True}, "division by zero"),
    ({"streams": {"output_directory": b"/dev/null/x"}}, "cannot make the folder /dev/null/x"),
])
def test_a_fault_that_only_the_node_finds_ends_the_job(api: Api, fields: Json, why: str) -> None:
    result = api.wait(api.submit(spec("true", **fields)))
    assert (result.exit_code, word(result, "stop_reason")) == (125, "STOP_REASON_RUNTIME_ERROR")
    assert why in result.message


@pytest.mark.parametrize("fields, outcome", [
    ({"apps": [{"argv": [b"/nowhere/\xff"], "placement": {"size": 1}}]}, "NOT_STARTED"),
    ({"directory": b"/nowhere"}, "NOT_STARTED"),
    ({"environment": [b"A=" + b"a" * 5_000_000]}, "NOT_STARTED"),
    ({"environment": [b"", b"=", b"A", b"OMP_NUM_THREADS=-1"]}, "EXITED"),
    ({"limits": [{"name": "nofile", "soft": 2**64 - 1}], "directory": b""}, "EXITED"),
    ({"streams": {"stdin_ranks": "all", "terminal": True}}, "EXITED"),
])
def test_the_shepherd_survives_an_odd_spec(api: Api, fields: Json, outcome: str) -> None:
    [row] = api.wait(api.submit(spec("cat", **fields))).histogram
    assert word(row, "outcome") == f"OUTCOME_{outcome}"


def test_a_nonsensical_allocation_is_refused(api: Api) -> None:
    wrong = [{"cpus": "8"}, {"cpus": f"0-{HUGE}"}, {"cpus": "x"}, {"mems": "2"}, {"gpus": "0"}]
    for hosts in [[N1 | fields] for fields in wrong] + [[], [N1, N1]]:
        assert refusal(api.allocate, *hosts).startswith("INVALID_ARGUMENT"), hosts
    assert refusal(api.allocate, N1, idempotency_key="k" * 257).startswith("INVALID_ARGUMENT")
    assert not api.ListAllocations().allocations


def test_a_malformed_call_is_refused(api: Api) -> None:
    def send(method: str, *requests: bytes) -> list[str]:
        call = api.channel.stream_stream(f"/rankd.v1.Controller/{method}")
        return refusal(call, iter(requests), timeout=LIMIT).split(": ")

    invalid = "INVALID_ARGUMENT"
    assert send("Reboot", b"") == ["UNIMPLEMENTED", "there is no such method"]
    assert send("GetJob") == [invalid, "the call has no request"]
    assert send("GetJob", b"\xff") == [invalid, "the request is not a rankd.v1.GetJobRequest"]
    assert send("SubmitJob", bytes(65 << 20)) == [invalid, "a request may have at most 64 MiB"]
