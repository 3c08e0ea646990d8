"""The examples, made from the installed files alone as docs/reference/api.md describes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, Cluster, Gate, PersonalCluster, Running, Site, wait_until
from harness.api import Api, controller_address, owner_keys
from harness.sanitizers import SANITIZER

Command = list[str | Path]
EXAMPLES = "share/doc/rankd/examples/api"


@pytest.fixture(scope="module")
def prefix(site: Site) -> Path:
    prefix = site.folder()
    subprocess.run(["cmake", "--install", BUILD, "--component", "client", "--prefix", prefix],
                   check=True)
    return prefix


@pytest.fixture(scope="module")
def cpp(site: Site, prefix: Path) -> Command:
    if SANITIZER:
        pytest.skip("a program with no sanitizer cannot link this build's client library")
    build = site.folder()
    subprocess.run(["cmake", "-G", "Ninja", "-S", prefix / EXAMPLES, "-B", build,
                    f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_STANDARD=17"], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return [build / "run_in_allocation"]


@pytest.fixture(scope="module")
def python(site: Site, prefix: Path) -> Command:
    build = site.folder()
    subprocess.run(["protoc", "-I", prefix / "include", "--python_out=.", "--grpc_python_out=.",
                    "--plugin=protoc-gen-grpc_python=/usr/bin/grpc_python_plugin",
                    *prefix.glob("include/rankd/v1/*.proto")], cwd=build, check=True)
    return ["env", f"PYTHONPATH={build}", sys.executable,
            prefix / EXAMPLES / "run_in_allocation.py"]


@pytest.fixture(params=["cpp", "python"])
def example(request: pytest.FixtureRequest) -> Command:
    command: Command = request.getfixturevalue(request.param)
    return command


def start(example: Command, cluster: Cluster, *args: str | Path, user: str = "") -> Running:
    return cluster.spawn(*example, controller_address(cluster), owner_keys(cluster), user, *args)


def test_only_the_public_headers_are_installed(prefix: Path) -> None:
    stems = "controller", "job", "placement", "requests", "status"
    generated = {f"rankd/v1/{stem}.{kind}" for stem in stems for kind in ("proto", "pb.h")}
    include = prefix / "include"
    installed = {str(path.relative_to(include)) for path in include.glob("**/*.*")}
    assert installed == {"rankd/client.h", *generated}


def test_it_runs_an_mpi_job_and_reports_it(cluster: PersonalCluster, example: Command,
                                           steps: Path) -> None:
    tuning = [f"{name}={value}" for name, value in cluster.env.items() if name.startswith("OMPI_")]
    run = start(example, cluster, "n1:3", "n2:5-6", "--", "env", *tuning,
                steps, "init", "world", "finalize", "1@exit=7").finish().expect(7)
    assert run.lines == [f"rank={rank} size=3 sum=3 shared={shared} app=0"
                         for rank, shared in enumerate([1, 2, 2])]
    assert run.stderr.splitlines()[-3:] == ["rank 0 on n1, CPUs 3: OUTCOME_EXITED 0",
                                            "rank 1 on n2, CPUs 5: OUTCOME_EXITED 7",
                                            "rank 2 on n2, CPUs 6: OUTCOME_EXITED 0"]
    assert not Api(cluster).ListAllocations().allocations


def test_its_job_inherits_no_variable(cluster: PersonalCluster, example: Command) -> None:
    run = start(["env", "TOKEN=secret", *example], cluster, "n1:0", "--", "env").finish().expect()
    assert "HOME=/" in run.lines and "TOKEN" not in run.stdout


def test_it_reports_a_refusal(cluster: PersonalCluster, example: Command) -> None:
    run = start(example, cluster, "n9", "--", "true").finish().expect(125)
    assert run.stderr.endswith("error 5: host n9: the cluster has no such node\n")


def test_on_a_system_cluster_the_job_runs_as_the_named_user(site: Site, cpp: Command) -> None:
    cpu = max(os.sched_getaffinity(0))
    script = "echo $(hostname) $(id -un) $(grep Cpus_allowed_list /proc/self/status)"
    run = start(cpp, site.hosts(2), f"n2:{cpu}", "--", "sh", "-c", script, user="nobody")
    assert run.finish().expect().lines == [f"n2 nobody Cpus_allowed_list: {cpu}"]


def test_the_library_rides_out_restarts(site: Site, cpp: Command, gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:2 pu:1")
    cluster.kill("controller")
    run = start(cpp, cluster, "n1", "--", gate.program, "seq", "400000")
    wait_until(lambda: len(os.listdir(f"/proc/{run.pid}/task")) > 1, "gRPC's threads")
    cluster.up()
    gate.wait_for(2)
    cluster.kill("controller")
    gate.open()
    cluster.up()
    assert run.finish().expect().lines == sorted(2 * [str(line + 1) for line in range(400_000)])
    assert len(gate.arrivals()) == 2


def test_the_library_tries_each_address_and_resumes_the_clusters_events(site: Site) -> None:
    cluster = site.cluster(2, topology="core:1 pu:1")
    cluster.ctl("wait", cluster.detach("-n", 1, "echo")).expect()
    # Nothing listens on the first.
    user = cluster.spawn(BUILD / "tests/e2e/library_user",
                         f"127.0.0.1:1, {controller_address(cluster)}", owner_keys(cluster))
    user.wait_for_stdout("has n2")
    cluster.restart("controller")
    Api(cluster).ReleaseAllocation(allocation=1)
    assert user.finish().expect().stdout.splitlines() == ["leased 1", "has n1", "has n2", "jobs 1"]
    assert "no longer keeps" in cluster.ctl("attach", 1).expect(125).stderr
