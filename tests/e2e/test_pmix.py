"""Spawning, connecting, events and the other PMIx upcalls."""

import sys
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Launcher, PersonalCluster, Site, mpi_program

CLIENT = BUILD / "tests" / "e2e" / "pmix_client"
DYNAMIC = mpi_program("dynamic")
TWO_NODES = ("-n", 2, "-ppn", 1)
POOL = """
from mpi4py.futures import MPIPoolExecutor
if __name__ == "__main__":
    with MPIPoolExecutor(3) as pool:
        print(list(pool.map(pow, [2] * 5, range(5))))
"""


def test_spawned_ranks_join_their_parents(launcher: Launcher) -> None:
    job = launcher.run("-n", 2, DYNAMIC, "spawn", 3).expect()
    assert job.lines == 3 * ["child world=3 merged=5"] + 2 * ["parent world=2 merged=5"]
    [child] = job.report["spawned"]
    assert [rank["outcome"] for rank in child["ranks"]] == 3 * ["exited"]


def test_two_spawned_jobs_meet_and_share_their_parents_universe(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, "-usize", 16, mpi_program("family")).expect()
    assert job.lines == (2 * ["elder: 2 others, universe 16"] + ["parent: 2 others, universe 16"]
                         + 2 * ["younger: 3 others, universe 16"])


def test_a_spawn_takes_free_cores_on_other_nodes(site: Site) -> None:
    cluster = site.shared_cluster(4, topology="core:2 pu:1")
    job = cluster.run("-n", 1, DYNAMIC, "spawn", 4).expect()
    assert "parent world=1 merged=5" in job.lines
    places = [(rank["host"], rank["cpus"])
              for rank in job.report["ranks"] + job.report["spawned"][0]["ranks"]]
    assert places == [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1"), ("n3", "0")]


def test_a_spawn_shares_its_parents_cores_rather_than_wait(site: Site) -> None:
    cluster = site.shared_cluster(4, topology="core:2 pu:1")
    job = cluster.run("-n", 2, "--host", "n2:2", DYNAMIC, "spawn", 2).expect()
    assert {(rank["host"], rank["cpus"]) for rank in job.report["spawned"][0]["ranks"]} == {
        ("n2", "0-1")}


@pytest.mark.parametrize("name", ["report.json", "report.xml"])
def test_a_childs_exit_code_counts_and_is_reported(cluster: PersonalCluster, name: str) -> None:
    job = cluster.run("--report", name, "-n", 1, DYNAMIC, "spawn", 2, 7, report=False).expect(7)
    assert "spawned job" in job.stderr and "rank 1" in job.stderr
    cluster.spawn(sys.executable, SOURCE / "tests" / "check_report.py", name).finish().expect()


def test_a_childs_crash_is_the_cause(launcher: Launcher) -> None:
    job = launcher.run("-n", 1, DYNAMIC, "spawn", 2, "crash").expect(137)
    cause, [child] = job.report["cause"], job.report["spawned"]
    assert (cause["job"], cause["rank"], cause["outcome"]) == (child["job"], 1, "signaled")
    assert job.column("outcome") == ["stopped"]


@pytest.mark.parametrize(("key", "value", "places"), [
    ("pmix.host", "n2", ["n2 0 kept", "n2 1 kept"]),
    ("pmix.addhost", "n2", ["n2 0 kept", "n2 1 kept"]),
    ("pmix.hostfile", "hosts", ["n2 0 kept", "n2 1 kept"]),
    ("pmix.mapby", "node", ["n1 1 kept", "n2 0 kept"]),
    ("pmix.ppr", "1:package", ["n1 1-3 kept", "n1 4-7 kept"]),
    ("pmix.bindto", "package", ["n1 1-3 kept", "n1 1-3 kept"]),
    ("soft", "1,4:8", ["n1 1 kept"]),
    ("pmix.envar.set", "new", ["n1 1 new", "n1 2 new"])])
def test_a_spawn_obeys_its_directive(cluster: PersonalCluster, key: str, value: str,
                                     places: list[str]) -> None:
    Path("hosts").write_text("n2 slots=2\n")
    assert cluster.run("-n", 1, CLIENT, "directive", key, value).expect().lines == [
        f"{rank} {place} parent=0" for rank, place in enumerate(places)]


@pytest.mark.parametrize(("key", "value", "message"), [
    ("pmix.preloadfiles", "data", "pmix.preloadfiles is not supported"),
    ("pmix.mapby", "colour", "map_by"), ("pmix.host", "n9", "n9")])
def test_a_directive_that_cannot_be_met_fails_the_spawn(cluster: PersonalCluster, key: str,
                                                        value: str, message: str) -> None:
    job = cluster.run("-n", 1, CLIENT, "directive", key, value).expect()
    assert job.lines == ["refused"] and message in job.stderr


@pytest.mark.parametrize("key", ["path", "pmix.prefix"])
def test_a_spawn_searches_its_path(cluster: PersonalCluster, key: str) -> None:
    """The client spawns the name that it was called by, which is on no PATH."""
    job = cluster.run("-n", 1, "bash", "-c", 'exec -a pmix_client "$@"', "bash", CLIENT,
                      "directive", key, f"/absent:{CLIENT.parent}").expect()
    assert job.lines == ["0 n1 1 kept parent=0", "1 n1 2 kept parent=0"]


def test_spawning_a_missing_program_says_so(cluster: PersonalCluster) -> None:
    job = cluster.run("-n", 1, DYNAMIC, "spawn", 2, "missing").expect(127)
    assert "cannot run ./missing" in job.stderr


def test_mpi4py_pool(launcher: Launcher) -> None:
    Path("pool.py").write_text(POOL)
    job = launcher.run("-n", 1, sys.executable, "pool.py").expect()
    assert job.lines == ["[1, 2, 4, 8, 16]"]


def test_two_jobs_connect_by_name(cluster: PersonalCluster) -> None:
    server = cluster.start(*TWO_NODES, DYNAMIC, "accept", "ocean")
    server.wait_for_stdout("published")
    client = cluster.run("-n", 3, "-ppn", 2, DYNAMIC, "connect", "ocean").expect()
    assert client.lines == 3 * ["client world=3 merged=5"]
    assert server.finish().expect().lines == ["published"] + 2 * ["server world=2 merged=5"]


def test_names_last_from_publish_to_unpublish(cluster: PersonalCluster) -> None:
    job = cluster.run(*TWO_NODES, CLIENT, "names").expect()
    assert job.lines == ["after: NOT-FOUND", "again: taken", "before: TIMEOUT", "during: green"]


def test_an_event_reaches_every_node_once(cluster: PersonalCluster) -> None:
    job = cluster.run("-n", 4, "-ppn", 2, CLIENT, "event").expect()
    assert [line for line in job.lines if not line.startswith("rank 0")] == [
        f"rank {rank} heard hello from 0" for rank in (1, 2, 3)]


def test_keep_going_tells_the_survivors(cluster: PersonalCluster) -> None:
    job = cluster.run("--keep-going", "-n", 4, "-ppn", 2, CLIENT, "death").expect(137)
    assert job.column("outcome") == ["exited", "signaled", "exited", "exited"]
    assert {line for line in job.lines if "heard" in line} == {
        f"rank {rank} heard that 1 died" for rank in (0, 2, 3)}
    assert {f"rank {rank} fence failed" for rank in (0, 2, 3)} <= set(job.lines)
    assert "rank 1 on n1" in job.stderr


@pytest.mark.parametrize("per_node", [2, 4])
def test_a_fence_with_a_dead_member_fails_for_every_survivor(cluster: PersonalCluster,
                                                             per_node: int) -> None:
    job = cluster.run("--keep-going", "-n", 4, "-ppn", per_node, CLIENT, "death").expect(137)
    assert {line for line in job.lines if "heard" not in line} == {
        f"rank {rank} fence failed" for rank in (0, 2, 3)}


@pytest.mark.parametrize("per_node", [2, 4])
def test_an_open_fence_fails_for_all_when_a_member_dies(cluster: PersonalCluster,
                                                        per_node: int) -> None:
    job = cluster.run("--keep-going", "-n", 4, "-ppn", per_node, CLIENT, "absence", "dies")
    assert job.expect(137).lines == 3 * ["fence failed"]


def test_a_fence_times_out_for_every_rank_that_waits(cluster: PersonalCluster) -> None:
    job = cluster.run("-n", 4, "-ppn", 4, CLIENT, "absence", "stays").expect()
    assert job.lines == 3 * ["fence timed out"]


def test_keep_going_still_ends_a_job_that_cannot_wire_up(cluster: PersonalCluster) -> None:
    job = cluster.run("--keep-going", "-n", 1, mpi_program(), "init", "finalize", ":",
                      "-n", 1, "sh", "-c", "kill -KILL $$").expect(137)
    assert job.column("outcome") == ["stopped", "signaled"]


def test_queries(cluster: PersonalCluster) -> None:
    job = cluster.run(*TWO_NODES, CLIENT, "query").expect()
    rows = [f"row {rank['rank']} {rank['host']} {rank['pid']}" for rank in job.report["ranks"]]
    assert job.lines == ["namespaces ours", *rows, "unknown refused"]


def test_the_standards_keys(cluster: PersonalCluster) -> None:
    job = cluster.run("-n", 2, "--map-by", "node", "--rank-by", "slot", "--bind-to", "core",
                      "-wdir", "/usr", CLIENT, "keys").expect()
    assert job.lines == 2 * ["n1,n2 n1,n2 /usr node slot core (vector,(0,2,1)) /usr local=1 "
                             "server=rankd-server.0 package_rank=0 folder=yes"]


def test_the_session_is_the_job(cluster: PersonalCluster) -> None:
    if cluster.server_version() < [5]:
        pytest.skip("a client of OpenPMIx 4.2.2 cannot get this key from any host")
    job = cluster.run("-n", 1, CLIENT, "session").expect()
    assert job.lines == [str(job.report["job"])]


def test_process_sets(launcher: Launcher) -> None:
    program = ("-n", 1, CLIENT, "process-sets")
    job = launcher.run("--pset", "sea", *program, ":", "--pset", "air", *program, ":",
                       "--pset", "ice", "--pset", "sea", *program).expect()
    assert job.lines == ["names air,ice,sea", "sea has 0", "sea has 2"]
    assert "no comma" in launcher.run("--pset", "a,b", *program, report=False).expect(125).stderr


def test_calls_wait_for_a_late_rank_or_for_their_time_limit(cluster: PersonalCluster) -> None:
    assert cluster.run(*TWO_NODES, CLIENT, "lateness").expect().lines == [
        "connect timed out", "fence timed out", "get timed out", "late key 7"]


def test_the_log_joins_the_ranks_output(launcher: Launcher) -> None:
    job = launcher.run("-l", "-n", 1, CLIENT, "log").expect()
    assert (job.stdout, job.stderr) == ("[0] to stdout\n", "[0] to stderr\n")


def test_job_control_signals_one_rank(cluster: PersonalCluster) -> None:
    job = cluster.run("-n", 3, "--map-by", "node", CLIENT, "control").expect()
    assert job.lines == ["rank 0 not", "rank 1 signalled", "rank 2 not"]


def test_a_group_gets_one_context(cluster: PersonalCluster) -> None:
    first, second = cluster.run(*TWO_NODES, CLIENT, "group").expect().lines
    assert first == second and first.startswith("context ")


def test_a_group_on_one_node_can_be_destructed(standalone: Launcher) -> None:
    # With these, a server that reads what it has freed is sure to crash.
    perturb = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    assert standalone.run("-n", 2, CLIENT, "group", env=perturb).expect().lines == 2 * ["context 1"]


def test_a_fence_carries_64_mib(site: Site) -> None:
    cluster = site.shared_cluster(4, topology="core:2 pu:1")
    assert cluster.run("-n", 8, CLIENT, "bulk", 8192).expect().lines == 8 * ["8192 KiB"]


def test_a_program_that_ends_costs_another_in_its_task_no_fence(standalone: Launcher) -> None:
    # So many that the shepherd lets go of their connections while the first program still runs.
    job = standalone.run("--array", 1, "--timeout", 50, "sh", "-ec", f"""
        {CLIENT} fences enough &
        for turn in $(seq 300); do {CLIENT} fences .; done
        touch enough; wait $!""")
    assert job.expect().lines == 301 * ["fenced"]
