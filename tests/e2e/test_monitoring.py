"""Health, reflection, metrics and the limits on job history."""

import contextlib
import re
import resource
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from harness import (BUILD, LIMIT, SOURCE, Cluster, Gate, PersonalCluster, Site, product,
                     wait_until)
from harness.api import Api, messages, needs_grpc_protos, refusal, restart, spec, word
from harness.gpus import imitate_gpus

SERVICE = "rankd.v1.Controller"
RULES = SOURCE / "systemd/rankd-alerts.yml"
LEFT_OUT = (BUILD / "left-out.txt").read_text()
HAS_METRICS, HAS_REFLECTION = "RANKD_METRICS" not in LEFT_OUT, "RANKD_REFLECTION" not in LEFT_OUT
needs_metrics = pytest.mark.skipif(not HAS_METRICS, reason="this build has no metrics")


def health(api: Api, service: str = "") -> str:
    return word(api.call("grpc.health.v1.Health", "Check", {"service": service}), "status")


def with_metrics(cluster: Cluster) -> Api:
    return restart(cluster, metrics_listen='"127.0.0.1:0"')


def metrics_address(cluster: Cluster) -> str:
    log = cluster.file("controller", "log").read_text()
    return str(re.findall(r"metrics are at http://(\S+)/metrics", log)[-1])


def metrics_page(cluster: Cluster) -> str:
    """The cluster's shell fetches it, because that may be in a network of its own."""
    answer = cluster.shell(f"exec 3<>/dev/tcp/{metrics_address(cluster).replace(':', '/')}; "
                           r"printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3").expect()
    head, _, page = answer.stdout.partition("\r\n\r\n")
    assert head.startswith("HTTP/1.1 200")
    return page


def scrape(cluster: Cluster) -> dict[str, float]:
    text = metrics_page(cluster)
    return {name: float(value) for name, value in re.findall(r"^(rankd_\S+) (\S+)$", text, re.M)}


def by_label(metrics: dict[str, float], family: str) -> dict[str, float]:
    return {name.split('"')[1]: value for name, value in metrics.items()
            if name.startswith(family + "{") and value}


@needs_grpc_protos
@needs_metrics
def test_health_follows_the_store(site: Site) -> None:
    api = with_metrics(site.cluster(1, topology="core:2 pu:1"))
    assert health(api) == health(api, SERVICE) == "SERVING"
    assert refusal(health, api, "other").startswith("NOT_FOUND")
    pid = api.cluster.pid("controller")
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    assert refusal(api.submit, spec("true"), idempotency_key="k").startswith("UNAVAILABLE")
    assert health(api) == health(api, SERVICE) == "NOT_SERVING"
    assert scrape(api.cluster)["rankd_commit_failures_total"] >= 1
    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    wait_until(lambda: health(api) == "SERVING", "the store to recover")
    assert api.wait(api.submit(spec("true"), idempotency_key="k")).exit_code == 0
    assert len(api.ListJobs().jobs) == 1


@pytest.mark.skipif(not HAS_REFLECTION, reason="this build has no reflection")
@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_the_api(cluster: PersonalCluster, version: str) -> None:
    listing, described, by_name, method, internal, unknown = Api(cluster).call(
        f"grpc.reflection.{version}.ServerReflection", "ServerReflectionInfo",
        {"list_services": ""}, {"file_containing_symbol": SERVICE},
        {"file_by_filename": "rankd/v1/controller.proto"},
        {"file_containing_symbol": f"{SERVICE}.GetJob"},
        {"file_containing_symbol": "rankd.wire.Request"}, {"file_by_filename": "other.proto"})
    assert [service.name for service in listing.list_services_response.service] == [
        SERVICE, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"]
    files = described.file_descriptor_response
    assert files == by_name.file_descriptor_response == method.file_descriptor_response
    assert internal.error_response.error_code == unknown.error_response.error_code == 5

    # The files must be those that protoc reads, and complete without any other.
    waiting = {proto.name: proto for proto in
               map(descriptor_pb2.FileDescriptorProto.FromString, files.file_descriptor_proto)}
    pool = descriptor_pool.DescriptorPool()

    def add(name: str) -> None:
        if proto := waiting.pop(name, None):
            for dependency in proto.dependency:
                add(dependency)
            pool.Add(proto)
            assert (pool.FindFileByName(name).serialized_pb
                    == messages().pool.FindFileByName(name).serialized_pb)

    add("rankd/v1/controller.proto")
    submit = pool.FindServiceByName(SERVICE).methods_by_name["SubmitJob"]
    assert "apps" in submit.input_type.fields_by_name["spec"].message_type.fields_by_name


@pytest.mark.skipif(HAS_REFLECTION, reason="this build has reflection")
def test_a_build_without_reflection_says_so(cluster: PersonalCluster) -> None:
    ask = Api(cluster).channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
    assert refusal(ask, iter([b""]), timeout=LIMIT).startswith("UNIMPLEMENTED")


@needs_metrics
def test_metrics_count_nodes_jobs_cores_and_commits(site: Site, gate: Gate) -> None:
    cluster = site.cluster(3, topology="core:4 pu:2")
    api = with_metrics(cluster)
    for each in spec("true"), spec("false"), spec("false"), spec(gate, ending={"timeout_ms": 1}):
        api.wait(api.submit(each))
    api.DrainNodes(hosts="n2")
    cluster.kill("n3")
    wait_until(lambda: "silent" in by_label(scrape(cluster), "rankd_nodes"), "n3's silence")
    allocation = api.allocate({"name": "n1", "cpus": "0-5"})
    running, waiting = (api.submit(spec(gate, size=2), allocation=allocation) for _ in range(2))
    wait_until(lambda: api.state(running) == "JOB_STATE_RUNNING", "the job's start")

    metrics = scrape(cluster)
    assert by_label(metrics, "rankd_nodes") == {"up": 2, "silent": 1}
    assert metrics["rankd_nodes_drained"] == 1
    assert [name for name in metrics if name.startswith("rankd_node_state")] == [
        f'rankd_node_state{{node="n{number}",state="{state}"}}'
        for number, state in enumerate(["up", "drained", "silent"], 1)]
    assert by_label(metrics, "rankd_jobs") == {"running": 1, "waiting": 1}
    assert by_label(metrics, "rankd_cores") == {
        "held": 2, "reserved": 1, "free": 1, "unavailable": 8}
    assert metrics["rankd_commit_duration_seconds_count"] >= 8
    assert metrics["rankd_commit_duration_seconds_sum"] > 0

    api.CancelJob(job=waiting)
    gate.open()
    api.wait(running)
    metrics = scrape(cluster)
    assert by_label(metrics, "rankd_jobs") == {}
    assert by_label(metrics, "rankd_jobs_ended_total") == {
        "succeeded": 2, "failed": 2, "timeout": 1, "cancelled": 1}


@needs_metrics
def test_metrics_time_the_queue(site: Site, gate: Gate) -> None:
    api = with_metrics(site.cluster(1, topology="core:1 pu:1"))
    jobs = [api.submit(spec(gate)) for _ in range(2)]
    wait_until(lambda: scrape(api.cluster)["rankd_longest_wait_seconds"] >= 1, "a second's wait")
    assert scrape(api.cluster)["rankd_job_wait_seconds_count"] == 1
    gate.open()
    api.wait(jobs[-1])
    metrics = scrape(api.cluster)
    waits = [(job.started_ns - job.submitted_ns) / 1e9 for job in api.ListJobs().jobs]
    assert metrics["rankd_job_wait_seconds_sum"] == pytest.approx(sum(waits)) and max(waits) >= 1
    assert metrics["rankd_job_wait_seconds_count"] == 2
    assert metrics["rankd_longest_wait_seconds"] == 0


@needs_metrics
def test_metrics_count_gpus_and_memory(site: Site, gate: Gate) -> None:
    hosts = site.hosts(1, 'metrics_listen = "10.77.0.254:0"')
    imitate_gpus(hosts, "n1")
    hosts.restart("n1", memory_bytes=1 << 30, memory_per_core_bytes=256 << 20)
    job = hosts.start("-n", 1, "--gpus-per-rank", 1, gate)
    gate.wait_for(1)
    metrics = scrape(hosts)
    assert by_label(metrics, "rankd_gpus") == {"held": 1, "free": 3}
    assert by_label(metrics, "rankd_memory_bytes") == {"held": 256 << 20, "free": 768 << 20}
    gate.open()
    job.finish().expect()
    hosts.ctl("drain", "n1").expect()
    metrics = scrape(hosts)
    assert by_label(metrics, "rankd_gpus") == {"unavailable": 4}
    assert by_label(metrics, "rankd_memory_bytes") == {"unavailable": 1 << 30}


def test_the_alert_rules_fire_when_they_should() -> None:
    cases = Path(__file__).with_name("alert_cases.yml")
    subprocess.run(["promtool", "check", "rules", RULES], check=True, timeout=LIMIT)
    subprocess.run(["promtool", "test", "rules", cases], check=True, timeout=LIMIT)
    for alert in re.findall(r"- alert: (\w+)", RULES.read_text()):
        assert f'alertname="{alert}"' in cases.read_text()


@needs_metrics
def test_the_alert_rules_name_only_metrics_that_are_served(site: Site) -> None:
    cluster = with_metrics(site.cluster(1, topology="core:1 pu:1")).cluster
    served = {*scrape(cluster), *(name.partition("{")[0] for name in scrape(cluster))}
    # A node's series has only its present state, so only that metric's name is compared.
    rules = re.sub(r"(rankd_node_state){.*?}", r"\1", RULES.read_text())
    named = set(re.findall(r"rankd_\w+(?:{.*?})?", rules))
    assert len(named) >= 10 and named <= served
    lint = cluster.spawn("promtool", "check", "metrics", input=metrics_page(cluster).encode())
    assert "rankd_" not in lint.finish().stderr


@needs_metrics
def test_metrics_follow_the_certificates(site: Site) -> None:
    cluster = site.cluster(2, topology="core:1 pu:1")
    with_metrics(cluster)

    def days_left() -> list[int]:
        metrics = scrape(cluster)
        return [round((metrics[f"rankd_{whose}_certificate_expiry_timestamp_seconds"] - time.time())
                      / (24 * 3600)) for whose in ("controller", "node")]

    assert days_left() == [3650, 3650]
    for holder, days in ("--controller=localhost", 20), ("--nodes=n2", 10):
        cluster.ctl("certs", "--dir", cluster.dir / "certs", "--renew", holder,
                    "--days", days).expect()
    wait_until(lambda: days_left() == [20, 10], "the renewed certificates' dates")


def test_without_metrics_the_controller_listens_on_one_port(cluster: PersonalCluster) -> None:
    listeners = cluster.spawn("ss", "-Hltnp").finish().expect().stdout
    assert listeners.count(f"pid={cluster.pid('controller')},") == 1


@pytest.mark.skipif(HAS_METRICS, reason="this build has metrics")
def test_a_build_without_metrics_refuses_to_serve_them(site: Site, folder: Path) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    cluster.kill("controller")
    usual = re.sub("metrics_listen.*", "", cluster.file("controller", "toml").read_text())
    (folder / "metrics.toml").write_text(f'metrics_listen = "127.0.0.1:0"\n{usual}')
    ended = cluster.spawn(product("rankctld"), "--config", "metrics.toml").finish().expect(1)
    assert "built without prometheus-cpp" in ended.stderr
    cluster.up()


@needs_metrics
def test_a_taken_metrics_port_stops_the_controller(site: Site, folder: Path) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    cluster.kill("controller")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        usual = re.sub("metrics_listen.*", "", cluster.file("controller", "toml").read_text())
        (folder / "taken.toml").write_text(f'metrics_listen = "{address}"\n{usual}')
        ended = cluster.spawn(product("rankctld"), "--config", "taken.toml").finish().expect(1)
    assert f"cannot serve metrics on {address}: the port is taken" in ended.stderr
    cluster.up()


def test_history_keeps_to_its_count_and_its_age(site: Site, gate: Gate) -> None:
    api = Api(site.cluster(1, topology="core:2 pu:1"))
    running = api.submit(spec(gate))
    for _ in range(6):
        api.wait(api.submit(spec("true")))

    def wait_for_history(*jobs: int) -> None:
        wait_until(lambda: tuple(job.job for job in api.ListJobs().jobs) == jobs, f"jobs {jobs}")

    api = restart(api.cluster, history_jobs=4)
    wait_for_history(7, 6, 5, 4, running)
    assert refusal(api.GetJob, job=3) == "NOT_FOUND: there is no job 3"

    store = api.cluster.state_dir("controller") / "rankctld.db"
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        for job, hours in (4, 49), (5, 47):
            database.execute("UPDATE jobs SET ended_ns = ended_ns - ? WHERE id = ?",
                             (hours * 3600 * 10**9, job))
    api = restart(api.cluster, history_days=2)
    wait_for_history(7, 6, 5, running)
    with contextlib.closing(sqlite3.connect(store)) as database:
        assert {job for job, in database.execute("SELECT job FROM events")} == {7, 6, 5, running}

    gate.open()
    assert api.wait(running).exit_code == 0
    assert api.submit(spec("true")) == 8
