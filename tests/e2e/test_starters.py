"""How other hosts are reached, and which variables their ranks get there."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, Site, mpi_program, script
from harness.bare_hosts import RIGS, BareHosts

WORLD = ("init", "world", "finalize")
WORLD_OF_TWO = [f"rank={rank} size=2 sum=1 shared=1 app=0" for rank in range(2)]


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        yield hosts


def test_a_rank_begins_with_what_its_starter_gave(hosts: BareHosts) -> None:
    rsh = script(Path("giving").absolute(), """
        export THERE=$1 BOTH=$1 SSH_CONNECTION=$1
        [ $1 = n2 ] || export CUDA_VISIBLE_DEVICES=3
        exec rsh "$@\"""")
    caller = {"BOTH": "mine", "MINE": "mine", "CUDA_VISIBLE_DEVICES": "0", "HOSTNAME": "head",
              "SSH_CONNECTION": "head"}

    def seen(*options: str, names: str) -> list[str]:
        show = "echo " + " ".join(f"${{{name}-none}}" for name in names.split())
        job = hosts.run("--rsh", rsh, "-H", "head,n1,n2", "-l", *options, "/bin/sh", "-c", show,
                        env=caller)
        return [line.split(" ", 1)[1] for line in job.expect().lines]

    assert seen(names="THERE BOTH HOSTNAME SSH_CONNECTION CUDA_VISIBLE_DEVICES") == [
        "none mine head head 0", "n1 mine n1 n1 3", "n2 mine n2 n2 0"]
    assert seen("-x", "HOSTNAME", "-genv", "CUDA_VISIBLE_DEVICES", "1",
                names="HOSTNAME CUDA_VISIBLE_DEVICES") == 3 * ["head 1"]
    # The starter copies MINE, which must not slip past the filter in that way.
    assert seen("-genvnone", names="THERE MINE") == ["none none", "n1 none", "n2 none"]
    assert seen("-envlist", "MINE,CUDA*", names="MINE CUDA_VISIBLE_DEVICES")[1] == "mine 3"


def test_ssh_inside_an_allocation_does_not_carry_this_hosts_gpus(hosts: BareHosts) -> None:
    hosts.start_service(RIGS / "sshd", "n1")
    job = hosts.run("--rsh", "ssh", "-l", "sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-none}",
                    env={"LSB_MCPU_HOSTS": "head 1 n1 1", "CUDA_VISIBLE_DEVICES": "2"})
    assert job.expect().lines == ["[0] 2", "[1] none"]


def test_ssh_logs_in_as_the_user_and_at_the_port_that_a_host_has(hosts: BareHosts, site: Site,
                                                                 folder: Path) -> None:
    # The other user must be able to run the programs, wherever they were built.
    programs = shutil.copytree(BUILD / "bin", site.folder() / "bin")
    shutil.copy(mpi_program(), programs / "steps")
    folder.chmod(0o755)
    hosts.shell(f"""set -e
        {{ cat /etc/passwd; echo guest:*:61234:61234::{folder}:/bin/sh; }} >/run/rig/passwd
        rsh n2 mount --bind /run/rig/passwd /etc/passwd""").expect()
    hosts.start_service(RIGS / "sshd", "n1", "n2:2222")

    def run(hosts_text: str, *command: str | Path) -> list[str]:
        Path("hosts").write_text(hosts_text)
        job = hosts.spawn(programs / "rankrun", "--hostfile", "hosts", "-ppn", 1, *command)
        return job.finish().expect().lines

    for text in "n1\nguest@n2 port=2222\n", "root@n1\nn2:1 user=guest port=2222\n":
        assert run(text, "sh", "-c", "echo $(hostname) $(id -un) $USER")[1] == "n2 guest guest"
    assert run("n1\nguest@n2 port=2222\n", programs / "steps", *WORLD) == WORLD_OF_TWO


@pytest.mark.parametrize(("options", "variables", "message"), [
    (("-H", "guest@localhost"), {}, "cannot run as guest on localhost: it is this host"),
    (("--rsh", "rsh", "-H", "n1,guest@head"), {}, "cannot run as guest on head: it is this host"),
    (("-H", "guest@n1"), {"LSB_MCPU_HOSTS": "n1 1"}, "blaunch starts daemons only as you"),
])
def test_a_user_that_cannot_be_honoured_is_refused(hosts: BareHosts, options: tuple[str, ...],
                                                   variables: dict[str, str], message: str) -> None:
    assert message in hosts.run(*options, "true", env=variables).expect(125).stderr


def test_ipv6_addresses_are_hosts(hosts: BareHosts) -> None:
    if not Path("/proc/sys/net/ipv6").exists():
        pytest.skip("needs IPv6")
    hosts.shell("""set -e
        sysctl -qw net.ipv6.conf.br0.disable_ipv6=0
        ip addr add fd77::fe/64 dev br0 nodad
        for number in 1 2; do
          rsh n$number "sysctl -qw net.ipv6.conf.eth0.disable_ipv6=0"
          rsh n$number "ip addr add fd77::$number/64 dev eth0 nodad"
        done""").expect()
    hosts.start_service(RIGS / "sshd", "n1", "n2")
    job = hosts.run("-H", "fd77::1,[fd77::2]:1", mpi_program(), *WORLD).expect()
    assert (job.lines, job.column("host")) == (WORLD_OF_TWO, ["fd77::1", "fd77::2"])
    # With no IPv4 at all, the daemons must find each other over IPv6.
    hosts.shell("for host in n1 n2; do rsh $host ip -4 addr flush dev eth0; done; "
                "ip -4 addr flush dev br0").expect()
    assert hosts.run("-H", "fd77::fe,root@fd77::1,fd77::2", "hostname").expect().lines == [
        "head", "n1", "n2"]


@pytest.mark.parametrize(("kind", "variables", "line"), [
    ("mpich", {"HYDRA_HOST_FILE": "hosts", "HYDRA_LAUNCH_EXTRA_ARGS": "-o ConnectionAttempts=10"},
     "{}:1"),
    ("mpich", {"HYDRA_HOST_FILE": "hosts", "HYDRA_LAUNCHER_EXEC": "./ssh",
               "HYDRA_LAUNCHER_EXTRA_ARGS": "-o ConnectionAttempts=10"}, "{}:1"),
    ("intel", {"I_MPI_HYDRA_HOST_FILE": "hosts", "I_MPI_PERHOST": "1",
               "I_MPI_HYDRA_BOOTSTRAP_EXEC": "./ssh",
               "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "-o ConnectionAttempts=10"}, "{}:1"),
    ("openmpi", {"OMPI_MCA_orte_default_hostfile": "hosts", "OMPI_MCA_orte_set_default_slots": "1",
                 "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10"}, "{}"),
])
def test_the_settings_of_kubeflows_operator(hosts: BareHosts, kind: str,
                                            variables: dict[str, str], line: str) -> None:
    pods = [f"job-worker-{number}.job.default.svc" for number in range(2)]
    Path("hosts").write_text("".join(line.format(pod) + "\n" for pod in pods))
    hosts.shell("rsh n1 hostname job-worker-0; rsh n2 hostname job-worker-1").expect()
    script(Path("ssh"), """
        echo "$*" >>calls
        until [ "${1#job-}" != "$1" ]; do shift; done
        case $1 in *-0.*) host=n1 ;; *) host=n2 ;; esac
        shift
        exec rsh $host "$@\"""")
    path = f"{BUILD / 'drop-in' / kind}:{Path.cwd()}:{hosts.env['PATH']}"
    job = hosts.spawn("mpirun", mpi_program(), *WORLD, env=variables | {"PATH": path})
    assert job.finish().expect().lines == WORLD_OF_TWO
    calls = sorted(Path("calls").read_text().splitlines())
    for pod, call in zip(pods, calls, strict=True):
        assert f"-o ConnectionAttempts=10 {pod} " in call


def test_a_stand_in_for_flux(hosts: BareHosts, folder: Path) -> None:
    script(folder / "flux", """case "$1 $2" in
        "getattr hostlist") echo 'head,n[1-2]' ;;
        "resource list") echo 'rank0/core0,gpu0 rank2/core[0-1],gpu[2-3]' ;;
        "exec --rank="*) host=n${2#*=}; shift 2; exec rsh $host "$@" ;;
        *) exit 1 ;;
        esac""")
    job = hosts.run("--bind-to", "none", "sh", "-c", "echo $(hostname) $CUDA_VISIBLE_DEVICES", env={
        "FLUX_URI": "local:///absent", "CUDA_VISIBLE_DEVICES": "0",
        "PATH": f"{folder}:{hosts.env['PATH']}"})
    assert job.expect().lines == ["head 0", "n2 2,3", "n2 2,3"]
