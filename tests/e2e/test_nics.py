"""--nic nearest in each mode, on imitations of the files that InfiniBand's drivers show."""

import shlex
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import MPICH, SOURCE, Launcher, Site, mpi_program, need_root, wait_until
from harness.api import Api, refusal, spec
from harness.bare_hosts import BareHosts
from harness.cluster import CONTROLLER
from harness.gpus import SHADOW, seeing_gpus
from harness.launcher import Word

NEAREST = "--nic", "nearest"
SHOW = "sh", "-c", "echo ${UCX_NET_DEVICES-unset} ${NCCL_IB_HCA-unset}"


@pytest.fixture(autouse=True)
def root() -> None:
    need_root("to imitate network cards")


def port_of(card: str) -> str:
    return f"/sys/class/infiniband/{card}/ports/1"


def imitation(*cards: str) -> str:
    """Each card is near all CPUs."""
    return SHADOW + "".join(f"""
        put /sys/class/infiniband/{card}/device/vendor 0x15b3
        put {port_of(card)}/link_layer InfiniBand
        put {port_of(card)}/state '4: ACTIVE'""" for card in cards)


def seeing(script: str) -> list[Word]:
    return ["unshare", "--mount", "sh", "-ec", script + '\nexec "$@"', "sh"]


def run_on(hosts: Launcher, host: str, script: str) -> None:
    hosts.spawn("rsh", host, f"sh -ec {shlex.quote(script)}").finish().expect()


def test_a_standalone_job_gets_cards_only_if_it_asks(standalone: Launcher) -> None:
    cards = seeing(imitation("mlx5_0", "mlx5_1"))
    assert standalone.run("-n", 1, *SHOW, prefix=cards).expect().lines == ["unset unset"]
    job = standalone.run("-n", 2, *NEAREST, "-l", *SHOW, prefix=cards).expect()
    assert job.lines == ["[0] mlx5_0:1 =mlx5_0:1", "[1] mlx5_1:1 =mlx5_1:1"]
    assert (job.column("nics"), job.stderr) == (["mlx5_0", "mlx5_1"], "")


def test_the_users_variable_wins_and_an_enclosing_ranks_does_not(standalone: Launcher) -> None:
    cards = seeing(imitation("mlx5_0", "mlx5_1"))
    both = "mlx5_0:1,mlx5_1:1"
    own = standalone.run("-n", 1, *NEAREST, *SHOW, prefix=cards, env={"UCX_NET_DEVICES": "all"})
    assert own.expect().lines == [f"all ={both}"]
    assert "UCX_NET_DEVICES is set" in own.stderr
    own = standalone.run("-n", 1, *NEAREST, "-x", "NCCL_IB_HCA=mlx", *SHOW, prefix=cards)
    assert own.expect().lines == [f"{both} mlx"]
    outer = "-n", 1, *NEAREST, "--bind-to", "none", "rankrun", "-n", 2
    assert standalone.run(*outer, *SHOW, prefix=cards).expect().lines == [f"{both} ={both}"] * 2
    inner = standalone.run(*outer, *NEAREST, *SHOW, prefix=cards).expect()
    assert inner.lines == ["mlx5_0:1 =mlx5_0:1", "mlx5_1:1 =mlx5_1:1"]


def test_each_host_of_a_jobs_own_daemons_has_its_own_cards(site: Site) -> None:
    with BareHosts(site.folder(), 3) as hosts:
        run_on(hosts, "n1", imitation("mlx5_0"))
        run_on(hosts, "n2", imitation("ibp3s0"))
        job = hosts.run("--rsh", "rsh", "-H", "n1,n2,n3", *NEAREST, "-l", *SHOW).expect()
        assert job.lines == ["[0] mlx5_0:1 =mlx5_0:1", "[1] ibp3s0:1 =ibp3s0:1", "[2] unset unset"]
        assert "no working network card is near rank 2" in job.stderr


def test_a_system_node_follows_its_ports(site: Site) -> None:
    hosts = site.hosts(1)
    hosts.kill("n1", number=signal.SIGTERM)
    run_on(hosts, "n1", imitation("mlx5_0", "mlx5_1"))
    hosts.up()
    hosts.restart(CONTROLLER)

    def cards(*options: str) -> list[str]:
        return hosts.run("-n", 1, *NEAREST, *options, "true").expect().column("nics")

    assert cards() == ["mlx5_0,mlx5_1"]
    assert hosts.run("-n", 1, *SHOW).expect().lines == ["unset unset"]
    # The kernel announces a port's change as that of its interface.
    run_on(hosts, "n1", f"echo '1: DOWN' >{port_of('mlx5_0')}/state; ip link set lo mtu 60000")
    wait_until(lambda: cards("--dry-run") == ["mlx5_1"], "the port to be left out")
    assert hosts.run("-n", 1, *NEAREST, *SHOW).expect().lines == ["mlx5_1:1 =mlx5_1:1"]


def test_a_personal_cluster_and_its_api_give_cards(site: Site) -> None:
    cluster = site.cluster(2)
    cluster.kill("n2", number=signal.SIGTERM)
    wait_until(lambda: cluster.nodes()["n2"]["state"] != "up", "the node to go")
    cluster.start_daemon("n2", prefix=seeing(imitation("mlx5_0")))
    wait_until(lambda: cluster.nodes()["n2"]["state"] == "up", "the node to return")
    assert cluster.run("-H", "n2", *NEAREST, *SHOW).expect().lines == ["mlx5_0:1 =mlx5_0:1"]
    api = Api(cluster)
    placement = {"nic_choice": "NIC_CHOICE_NEAREST", "hosts": [{"name": "n2"}]}
    job = api.submit(spec(*SHOW, placement=placement))
    api.wait(job)
    assert api.lines(job) == ["mlx5_0:1 =mlx5_0:1"]
    assert api.ListRanks(job=job).ranks[0].binding.nics == "mlx5_0"
    assert "does not know" in refusal(api.submit, spec("true", placement={"nic_choice": 7}))


def test_every_report_shows_a_ranks_gpu_and_cards(standalone: Launcher) -> None:
    devices = [*seeing(imitation("mlx5_0", "mlx5_1")), *seeing_gpus(count=2)]
    job = "-n", 2, "--gpus-per-rank", 1, *NEAREST
    shown = standalone.run(*job, "--dry-run", "--display-map", "--report-bindings", "true",
                           prefix=devices).expect().stdout
    rows = [line.split()[-3:] for line in shown.splitlines()[1:4]]
    assert rows == [["GPUS", "NICS", "COMMAND"], ["0", "mlx5_0", "true"], ["1", "mlx5_1", "true"]]
    assert "  rank 1: GPUs 1, NICs mlx5_1\n" in shown and ", GPUs 1, NICs mlx5_1: [" in shown
    for name in "job.html", "job.xml", "job.json":
        standalone.run(*job, "--report", name, "true", report=False, prefix=devices).expect()
    assert "<td>1</td>\n<td>mlx5_1</td>" in Path("job.html").read_text()
    ranks = ElementTree.parse("job.xml").findall(".//*[@nics]")
    assert [rank.get("nics") for rank in ranks] == ["mlx5_0", "mlx5_1"]
    for name in "job.xml", "job.json":
        standalone.spawn(SOURCE / "tests/check_report.py", name).finish().expect()


def test_ucx_sends_through_the_interface_that_it_is_given(standalone: Launcher) -> None:
    loopback_as_card = seeing("""
        mount -t tmpfs tmpfs /sys/class/net
        mkdir -p /sys/class/net/cards/lo/device
        ln -s cards/lo /sys/class/net/lo
        echo up >/sys/class/net/lo/operstate""")
    job = standalone.run("-n", 2, *NEAREST, mpi_program("steps", MPICH), "init", "world",
                         "finalize", prefix=loopback_as_card,
                         env={"UCX_TLS": "tcp", "UCX_LOG_LEVEL": "info", "MPIR_CVAR_NOLOCAL": "1"})
    assert job.expect().column("nics") == ["lo", "lo"]
    assert "UCX_NET_DEVICES=lo" in job.stdout and "tcp/lo" in job.stdout
    assert "WARN" not in job.stdout and job.stdout.count("size=2 sum=1") == 2
