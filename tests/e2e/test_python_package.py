"""The Python package, built and installed as its users would, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import (SOURCE, Cluster, Gate, PersonalCluster, Running, Site, mpi_program, need_root,
                     wait_until)
from harness.api import controller_address, owner_keys
from harness.cluster import CONTROLLER
from harness.standby import StandbyCluster, needs_postgresql
from harness.users import UIDS

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]
PREAMBLE = """
import concurrent.futures, os, sys
import grpc, rankd
from rankd.v1.job_pb2 import App, JobSpec
from rankd.v1.requests_pb2 import Allocation, ListJobsRequest
"""


@pytest.fixture(scope="module")
def checkout(site: Site) -> Path:
    """pip builds in place, so this is a copy."""
    root = site.folder()
    for part in "client/python", "proto/rankd":
        shutil.copytree(SOURCE / part, root / part, symlinks=True,
                        ignore=shutil.ignore_patterns("build", "*.egg-info"))
    for part in "CMakeLists.txt", "LICENSE":
        shutil.copy(SOURCE / part, root)
    return root


@pytest.fixture(scope="module")
def sdist(site: Site, checkout: Path) -> Path:
    folder = site.folder()
    build = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, folder], cwd=checkout / "client/python",
                   check=True)
    [made] = folder.iterdir()
    return made


@pytest.fixture(scope="module")
def installed(site: Site, sdist: Path) -> Path:
    """From the sdist, away from the checkout and with no protoc."""
    wheels, target = site.folder(), site.folder()
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", wheels, sdist], check=True,
                   env={**os.environ, "PATH": str(wheels)})
    [wheel] = wheels.glob("rankd-*-py3-none-any.whl")
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, wheel], check=True)
    return target


def python(cluster: Cluster, installed: Path, text: str, client: str = "") -> Running:
    client = client or f"rankd.Client.personal({str(cluster.dir)!r})"
    Path("program.py").write_text(f"{PREAMBLE}\nclient = {client}\n{text}")
    return cluster.spawn(sys.executable, "-Bu", "program.py", env={"PYTHONPATH": str(installed)})


def licence_in(folder: Path) -> str:
    [licence] = folder.glob("**/LICENSE")
    return licence.read_text()


def test_the_sdist_has_the_version_the_licence_and_the_types(site: Site, sdist: Path,
                                                             installed: Path) -> None:
    version = site.standalone.run("--version", report=False).stdout.split()[2]
    assert sdist.name == f"rankd-{version}.tar.gz"
    with tarfile.open(sdist) as archive:
        assert archive.getmember(f"rankd-{version}/LICENSE").isfile()
    assert licence_in(installed / f"rankd-{version}.dist-info") == (SOURCE / "LICENSE").read_text()
    assert (installed / "rankd/py.typed").exists() and (installed / "rankd/v1/job_pb2.pyi").exists()


def test_it_installs_from_the_checkout_with_its_types(site: Site, checkout: Path) -> None:
    target = site.folder()
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, checkout / "client/python"],
                   check=True)
    version = site.standalone.run("--version", report=False).stdout.split()[2]
    assert licence_in(target / f"rankd-{version}.dist-info") == (SOURCE / "LICENSE").read_text()
    Path("typed.py").write_text("""import rankd
def use(client: rankd.Client) -> None:
    reveal_type(client.wait_for_job(1).exit_code)
    reveal_type(next(client.watch_cluster()).job.user)
    reveal_type(rankd.Executor(client).submit("true", size=2).result().stdout)
    client.cancel_job("1")
""")
    check = site.standalone.spawn("mypy", "--ignore-missing-imports", "typed.py",
                                  env={"PYTHONPATH": str(target)}).finish().expect(1)
    said = [line.split(": ", 2)[2] for line in check.stdout.splitlines()[:-1]]
    assert said[:3] == [f'Revealed type is "builtins.{kind}"' for kind in ("int", "str", "bytes")]
    assert len(said) == 4 and "incompatible type" in said[3]


def test_the_executor_runs_mpi_commands(cluster: PersonalCluster, installed: Path) -> None:
    done = python(cluster, installed, f"""
with rankd.Executor(client, max_jobs=3) as pool:
    hello = pool.submit("{mpi_program()}", "init", "world", "finalize", size=3)
    print(hello.result().stdout.count(b"size=3"))
    print([done.stdout for done in pool.map("expr", range(1, 6), "*****", range(1, 6))])
    failure = pool.submit("sh", "-c", "echo $WHY >&2; exit 3", env={{"WHY": "no input"}})
    print(type(failure.exception()).__name__, str(failure.exception()).split(" ", 2)[2])
    print(pool.submit("sleep", 600, timeout=0.1, check=False).result().exit_code)
    print(pool.submit("true", size=999).exception().code.name)
try:
    with rankd.Executor(client, max_jobs=1) as pool:
        first, second = pool.submit("sleep", 600), pool.submit("sleep", 600)
        while not list(client.list_jobs(ListJobsRequest(active_only=True))):
            pass
        raise KeyboardInterrupt
except KeyboardInterrupt:
    print(first.exception().completed.exit_code, second.cancelled())
""").finish().expect()
    assert done.stdout.splitlines() == [
        "3", str([b"1\n", b"4\n", b"9\n", b"16\n", b"25\n"]),
        "JobFailed ended with exit code 3: 'no input'", "124", "INVALID_ARGUMENT", "143 True"]


SHOW_ENVIRONMENT = """
os.environ["TOKEN"] = "secret"
def show(user="", **options):
    with rankd.Executor(client, user=user, **options) as pool:
        words = "echo ${TOKEN-none} ${USER-none} ${HOME-none} $ADDED"
        print(pool.submit("/bin/sh", "-c", words, env={"ADDED": "added"}).result().stdout.decode(),
              end="")
os.environ.update(USER="manager", HOME="/manager")
"""


def test_only_the_callers_own_jobs_inherit_its_environment(site: Site, installed: Path,
                                                           programs: Path) -> None:
    hosts = site.hosts(1)
    files = [str(owner_keys(hosts) / name)
             for name in ("authority.pem", "resource-manager.pem", "resource-manager.key")]
    done = python(hosts, installed, SHOW_ENVIRONMENT + """
show("root")
show("alice")
show("alice", spec=JobSpec(environment=[b"TOKEN=given"]))
""", f"rankd.Client({controller_address(hosts)!r}, *{files})").finish().expect()
    assert done.stdout.splitlines() == [
        "secret manager /manager added", "none alice / added", "given none none added"]


def test_a_personal_cluster_gets_only_its_owners_environment(site: Site, installed: Path,
                                                             programs: Path) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    text = SHOW_ENVIRONMENT + "show()"
    assert python(cluster, installed, text).finish().lines == ["secret manager /manager added"]
    # This is what root finds in the folder of another user's cluster.
    os.chown(owner_keys(cluster) / "resource-manager.key", UIDS["bob"], -1)
    assert python(cluster, installed, text).finish().lines == ["none bob / added"]


def test_every_method_reaches_the_controller(site: Site, installed: Path) -> None:
    cluster = site.cluster(1, topology="core:2 pu:1")
    python(cluster, installed, """
from rankd.v1.requests_pb2 import SampleStacksRequest
host = Allocation.Host(name="n1", cpus="0")
own = client.create_allocation(Allocation(hosts=[host], lease_ms=60_000), idempotency_key="k")
assert own == client.create_allocation(Allocation(), idempotency_key="k")
client.resize_allocation(own, [Allocation.Host(name="n1")])
assert client.renew_allocation(own) == next(client.list_allocations()).expiry_ns
spec = JobSpec(apps=[App(argv=[b"/bin/sh", b"-c", b"echo up; exec sleep 600"])], directory=b"/")
assert client.plan_job(spec, allocation=own).app_sizes == [2]
job = client.submit_job(spec, allocation=own)
ranks = set()
for message in client.watch_output(job):
    ranks |= {output.rank for output in message.output}
    if len(ranks) == 2:
        break
assert client.read_output(job, 0).output[0].data == b"up\\n"
assert len(client.sample_usage(job).ranks) == 2
assert client.sample_stacks(SampleStacksRequest(job=job)).ByteSize()
client.signal_job(job, 9)
assert client.wait_for_job(job).exit_code == client.get_job(job).result.exit_code == 137
client.remove_output(job)
try:
    sys.exit(f"it is still there: {client.read_output(job, 0)}")
except rankd.ApiError as error:
    assert error.code == grpc.StatusCode.NOT_FOUND
assert [rank.host for rank in client.list_ranks(job)] == ["n1", "n1"]
client.wait_for_job(client.submit_job(JobSpec(apps=[App(argv=[b"/bin/true"])], directory=b"/"),
                                      allocation=own))
assert [each.job for each in client.list_jobs(ListJobsRequest(page_size=1))] == [2, 1]
assert sum(day.jobs for day in client.list_usage()) == 2
client.release_allocation(own)
client.drain_nodes("n1", "why")
assert next(client.list_nodes()).drain_reason == "why"
client.resume_nodes("n1")
try:
    client.forget_nodes("n1")
    sys.exit("it was forgotten")
except rankd.ApiError as error:
    assert (error.code, str(error)) == (grpc.StatusCode.FAILED_PRECONDITION,
                                        "n1 is up; stop its rankd first")
""").finish().expect()


FOLLOWER = """
events = client.watch_cluster()
offsets = [next(events).offset]
with rankd.Executor(client, user="{user}") as pool:
    before = pool.submit("sh", "-c", "echo one; {gate}; echo two")
    print("submitted")
    assert before.result().stdout == b"one\\ntwo\\n"
    after = pool.submit("echo", "three").result()
for event in events:
    offsets.append(event.offset)
    if event.job.job == after.job and event.job.HasField("exit_code"):
        break
assert offsets == list(range(offsets[0], offsets[-1] + 1))
print(after.job, after.stdout)
"""


def test_calls_and_streams_ride_out_a_restart(site: Site, installed: Path, gate: Gate) -> None:
    cluster = site.cluster(1, topology="core:1 pu:1")
    program = python(cluster, installed, FOLLOWER.format(user="", gate=gate))
    gate.wait_for(1)
    cluster.kill(CONTROLLER)
    gate.open()
    wait_until(lambda: not cluster.shepherds("n1"), "the job to end")
    cluster.up()
    assert program.finish().expect().stdout.endswith("2 b'three\\n'\n")


@needs_postgresql
def test_a_list_of_addresses_finds_the_standby(site: Site, installed: Path, gate: Gate) -> None:
    need_root("to make hosts in network namespaces")
    pair = site.start(StandbyCluster(site.folder(), 1, "takeover_seconds = 3"))
    serving, standby = pair.roles()
    files = [str(owner_keys(pair) / name)
             for name in ("authority.pem", "resource-manager.pem", "resource-manager.key")]
    addresses = [f"{pair.hosts[daemon]}:7460" for daemon in (standby, serving)]
    program = python(pair, installed, FOLLOWER.format(user="root", gate=gate),
                     f"rankd.Client({addresses}, *{files})")
    gate.wait_for(1)
    pair.cut(pair.hosts[serving])
    gate.open()
    assert program.finish().expect().stdout.endswith("2 b'three\\n'\n")
