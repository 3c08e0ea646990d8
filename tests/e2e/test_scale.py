"""Wide jobs on real daemons, and what their fences put on the wire."""

import re
from pathlib import Path

import pytest

from harness import BUILD, HostsCluster, Launcher, Site, mpi_program
from harness.sanitizers import SANITIZER

CLIENT = BUILD / "tests" / "e2e" / "pmix_client"
KIB = 1 << 10
MIB = 1 << 20
FAN_OUT = 32
# What TLS, TCP and the job's other messages add.
OVERHEAD = 1.05
OTHER_BYTES = 512 * KIB


def sent_bytes(cluster: HostsCluster) -> dict[str, int]:
    """By each node so far, as the kernel counted at its link. "head" has the controller, and its
    count is of both directions."""
    table = Path(f"/proc/{cluster.pid('head')}/net/dev").read_text().splitlines()[2:]
    links = {name.strip(): list(map(int, counts.split()))
             for name, counts in (line.split(":") for line in table)}
    return {"head": links["br0"][0] + links["br0"][8],
            **{node: links[f"v{node[1:]}"][0] for node in cluster.node_names}}


def fence_traffic(cluster: HostsCluster, total_bytes: int) -> dict[str, int]:
    count = len(cluster.node_names)
    kib_each = total_bytes // count // KIB
    before = sent_bytes(cluster)
    job = cluster.run("-ppn", 1, "--bind-to", "none", CLIENT, "bulk", kib_each, limit=240).expect()
    assert job.lines == count * [f"{kib_each} KiB"]
    return {host: sent - before[host] for host, sent in sent_bytes(cluster).items()}


def test_64_hosts(site: Site) -> None:
    cluster = site.hosts(64, controller_settings="silence_limit_seconds = 240")
    if SANITIZER:
        # Beside 64 polling ranks a daemon gets 4% of a core, in which a sanitized one cannot make
        # the handshakes with its 32 children. This gives the daemons' sessions a larger share.
        for daemon in cluster.daemons:
            Path(f"/proc/{cluster.pid(daemon)}/autogroup").write_text("-15")
    job = cluster.run("-ppn", 1, "--bind-to", "none", mpi_program(), "init", "world", "finalize",
                      limit=240).expect()
    assert job.lines == sorted(f"rank={rank} size=64 sum=2016 shared=1 app=0" for rank in range(64))
    assert job.column("host") == cluster.node_names

    # n1 is the root and has 32 children. The first of them, n2, has the other 31 nodes.
    sent = fence_traffic(cluster, 2 * MIB)
    assert sent.pop("head") < 2 * MIB
    for parent in "n1", "n2":
        assert (FAN_OUT - 1) * 2 * MIB < sent.pop(parent) < FAN_OUT * 2 * MIB * OVERHEAD
    assert max(sent.values()) < OTHER_BYTES


def test_a_fence_of_64_mib_passes_by_the_controller(site: Site) -> None:
    sent = fence_traffic(site.hosts(4), 64 * MIB)
    assert sent.pop("head") < OTHER_BYTES
    assert 3 * 64 * MIB < sent.pop("n1") < 3 * 64 * MIB * OVERHEAD
    assert all(16 * MIB < count < 16 * MIB * OVERHEAD + OTHER_BYTES for count in sent.values())


def test_1024_ranks_run_on_one_node_at_once(launcher: Launcher) -> None:
    # PMI-1, since 1,024 PMIx clients would each read the whole job's map, which takes long.
    meet = 'echo cmd=barrier_in >&$PMI_FD; read reply <&$PMI_FD; echo "$PMI_RANK ${reply%% *}"'
    job = launcher.run("-n", 1024, "-ppn", 1024, "--oversubscribe", "bash", "-c", meet,
                       limit=240).expect()
    assert job.lines == sorted(f"{rank} cmd=barrier_out" for rank in range(1024))
    assert len(set(job.column("host"))) == 1


@pytest.mark.parametrize("others", [2, 2100], ids=["narrow", "wide"])
def test_pmix_tells_where_any_rank_is(site: Site, others: int) -> None:
    """A wide job is registered in another way."""
    job = site.cluster(2).start(
        "--oversubscribe", "--host", f"n1:2,n2:{others}", "-n", 1, "sleep", "infinity", ":",
        "-n", 1, CLIENT, "places", ":", "-n", others, "sleep", "infinity")
    job.wait_for_stdout("app ")
    job.process.terminate()
    app, *places = job.finish().expect(143).lines
    assert re.fullmatch(r"app 1, hwloc:[\d,-]+", app)
    assert places == ["rank 1: n1, local rank 1",
                      f"rank {others + 1}: n2, local rank {others - 1}"]
