"""Daemons start where a firewall, the starter or the hosts' installations are in the way."""

import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, Gate, Site, mpi_program, script, surroundings, wait_until
from harness.bare_hosts import RIGS, BareHosts

WORLD = ("init", "world", "finalize")
BOTH = ["n1", "n2"]
PORTS = range(20000, 20004)
ONE_BY_ONE = {"RANKD_START_FANOUT": "1"}
HYDRA = ("-launcher", "rsh", "-ppn", "1", "-n", "2", "-hosts", "n1,n2")
OPEN_MPI = ("--mca", "plm_rsh_agent", "rsh", "-H", "n1,n2")


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        yield hosts


def world_of(size: int) -> list[str]:
    return [f"rank={rank} size={size} sum={sum(range(size))} shared=1 app=0"
            for rank in range(size)]


def launcher(kind: str) -> Path:
    return BUILD / "drop-in" / kind / "mpirun" if kind else BUILD / "bin/rankrun"


def on_every_host(hosts: BareHosts, command: str) -> str:
    return hosts.shell(f"{command}; rsh n1 {command}; rsh n2 {command}").expect().stdout


def open_ports(hosts: BareHosts) -> list[int]:
    """The ports on which any host listens for other hosts."""
    addresses = [line.split()[3] for line in on_every_host(hosts, "ss -Hltn").splitlines()]
    return [int(address.rsplit(":")[-1]) for address in addresses if "127.0.0.1" not in address]


def networks_in_use(hosts: BareHosts) -> set[str]:
    return set(re.findall(r"10\.(\d+)\.0\.", on_every_host(hosts, "ss -Htn state established")))


def add_second_network(hosts: BareHosts) -> None:
    hosts.shell("""set -e
        ip addr add 10.99.0.254/24 dev br0 label br0:fast
        for number in 1 2; do rsh n$number ip addr add 10.99.0.$number/24 dev eth0; done
        """).expect()


@pytest.mark.parametrize(("kind", "options", "variables"), [
    ("", ("--port-range", "20000-20003", "--rsh", "rsh", "-H", "n1,n2"),
     {"RANKD_PORT_RANGE": "30000-30003"}),
    ("", ("--rsh", "rsh", "-H", "n1,n2"), {"RANKD_PORT_RANGE": "20000"}),
    ("openmpi", ("--mca", "oob_tcp_dynamic_ipv4_ports", "20000-20003", *OPEN_MPI), {}),
    ("openmpi", ("--prtemca", "prte_static_ipv4_ports", "20001,20003", *OPEN_MPI), {}),
    ("mpich", HYDRA, {"MPIR_CVAR_CH3_PORT_RANGE": "20000:20003"}),
    ("intel", HYDRA, {"I_MPI_PORT_RANGE": "20000:20003"}),
])
def test_every_daemon_listens_inside_the_range(hosts: BareHosts, gate: Gate, kind: str,
                                               options: tuple[str, ...],
                                               variables: dict[str, str]) -> None:
    job = hosts.spawn(launcher(kind), *options, gate, "hostname", env=variables | ONE_BY_ONE)
    gate.wait_for(2)
    assert [port in PORTS for port in open_ports(hosts)] == 3 * [True]
    gate.open()
    assert job.finish().expect().lines == BOTH


def test_one_port_serves_one_job_after_another(hosts: BareHosts, gate: Gate) -> None:
    options = ("--port-range", "20000", "--rsh", "rsh", "-H", "n1,n2")
    assert hosts.run(*options, mpi_program(), *WORLD).expect().lines == world_of(2)
    first = hosts.start(*options, gate)
    gate.wait_for(2)
    second = hosts.run(*options, "true").expect(125)
    assert "no TCP port is free in the range 20000" in second.stderr
    gate.open()
    first.finish().expect()


def test_a_kept_cluster_keeps_to_its_ports_and_network(hosts: BareHosts, folder: Path) -> None:
    add_second_network(hosts)
    hosts.shell("rankctl up --dir kept --rsh rsh --host n1 --iface 10.99.0.0/24",
                env={"RANKD_PORT_RANGE": "20000-20003"}).expect()
    hosts.shell("rankctl up --dir kept --host n1,n2").expect()
    hosts.env["RANKD_SOCKET"] = str(folder / "kept/rankd.sock")
    assert hosts.run("-ppn", 1, "hostname").expect().lines == BOTH
    # The controller, two keepers and three nodes.
    assert [port in PORTS for port in open_ports(hosts)] == 6 * [True]
    assert networks_in_use(hosts) == {"99"}
    refused = hosts.shell("rankctl up --dir kept --port-range 30000-30003").expect(125)
    assert "has another range of ports" in refused.stderr
    hosts.shell("rankctl down --dir kept").expect()


@pytest.mark.parametrize(("kind", "options", "variables"), [
    ("openmpi", ("--mca", "oob_tcp_if_include", "10.99.0.0/16", *OPEN_MPI), {}),
    ("openmpi", OPEN_MPI, {"PRTE_MCA_prte_if_exclude": "lo,br0"}),
    ("mpich", ("-iface", "br0:fast", *HYDRA), {"HYDRA_IFACE": "br0"}),
    ("mpich", ("-localhost", "10.99.0.254", *HYDRA), {}),
    ("intel", HYDRA, {"I_MPI_HYDRA_IFACE": "br0:fast"}),
])
def test_the_daemons_talk_over_the_chosen_interface(hosts: BareHosts, gate: Gate, kind: str,
                                                    options: tuple[str, ...],
                                                    variables: dict[str, str]) -> None:
    add_second_network(hosts)
    job = hosts.spawn(launcher(kind), *options, "sh", "-c", f"hostname; exec {gate}", env=variables)
    for host in BOTH:
        job.wait_for_stdout(host)
    assert networks_in_use(hosts) == {"99"}
    gate.open()
    job.finish().expect()


def test_mpich_gets_the_interface_as_under_hydra(hosts: BareHosts) -> None:
    for program in "mpiexec.mpich", str(launcher("mpich")):
        job = hosts.spawn(program, "-iface", "br0", "-n", 1, "printenv",
                          "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE")
        assert job.finish().expect().lines == ["br0"]


def test_a_bad_range_or_interface_is_named(hosts: BareHosts) -> None:
    for variable, value, message in [
        ("MPIEXEC_PORT_RANGE", "9:3", '"9:3" is not a range of ports'),
        ("HYDRA_IFACE", "ib9", "\"ib9\" leaves none of this host's interfaces, which are lo "),
    ]:
        job = hosts.run("--rsh", "rsh", "-H", "n1", "true", env={variable: value})
        assert f"{variable}: {message}" in job.expect(125).stderr


@pytest.mark.parametrize("body", [
    'exec rsh "$@" </dev/null',
    'host=$1; shift; exec rsh $host "printf Welcome; cat >/dev/null; $*"',
    'host=$1; shift; exec rsh $host "read -r answer; $*"',
    '[ -p $1.in ] || mkfifo $1.in; exec rsh "$@" <>$1.in',
    'rsh "$@" </dev/null 2>&1 | sed -u "s/^/$1: /"',
    'exec rsh "$@" >/dev/null 2>&1',
], ids=["no-stdin", "login-reads-all", "login-reads-a-line", "silent-stdin", "labels", "no-output"])
def test_a_start_needs_only_stdin_or_output(hosts: BareHosts, folder: Path, body: str) -> None:
    rsh = script(folder / "starter", f"""read -r here </proc/sys/kernel/hostname
        echo "$here $1" >>logins; {body}""")
    job = hosts.run("--rsh", rsh, "-H", "head,n1,n2", mpi_program(), *WORLD, env=ONE_BY_ONE)
    assert job.expect().lines == world_of(3)
    assert Path("logins").read_text() == "head n1\nn1 n2\n"
    assert hosts.leftovers() == []


def test_a_key_that_the_starter_has_not_passed_on_gets_no_invitation(hosts: BareHosts,
                                                                     folder: Path) -> None:
    rsh = script(folder / "garbling", 'rsh "$@" </dev/null 2>&1 | sed -u y/0123456789/1234567890/')
    job = hosts.run("--rsh", rsh, "-H", "n1", "touch", "ran", env={"RANKD_START_TIMEOUT": "1"})
    assert "no answer from n1" in job.expect(125).stderr
    assert not Path("ran").exists()


def test_ssh_without_stdin_leaves_nothing_when_the_lead_is_killed(hosts: BareHosts,
                                                                  gate: Gate) -> None:
    hosts.start_service(RIGS / "sshd", "n1", "n2")
    job = hosts.start("--rsh", "ssh -n", "-H", "n1,n2", "sh", "-c",
                      f"echo ${{RANKD_HEAD-unset}}; exec {gate}")
    job.wait_for_stdout("unset", 2)
    os.kill(hosts.find("head", "rankd-proxy").pid, signal.SIGKILL)
    job.finish().expect(125)
    wait_until(lambda: not hosts.leftovers(), "the hosts to clean up", 10)


def test_a_kept_cluster_starts_without_stdin(hosts: BareHosts, folder: Path) -> None:
    rsh = script(folder / "deaf", 'exec rsh "$@" </dev/null')
    hosts.shell(f"rankctl up --dir kept --rsh {rsh} --host n1,n2", env=ONE_BY_ONE).expect()
    hosts.env["RANKD_SOCKET"] = str(folder / "kept/rankd.sock")
    assert hosts.run("-ppn", 1, mpi_program(), *WORLD).expect().lines == world_of(2)
    hosts.shell("rankctl down --dir kept").expect()


def test_rankd_is_found_at_its_own_path_then_the_prefix_then_on_path(hosts: BareHosts,
                                                                     folder: Path) -> None:
    own, prefix, on_path = (BUILD / "bin").resolve(), folder / 'my "$rankd"', folder / "other/bin"
    for place in prefix / "bin", on_path:
        place.mkdir(parents=True)
        hosts.shell(f'for host in n1 n2; do rsh $host mount --bind {own} \\"\\$PLACE\\"; done',
                    env={"PLACE": str(place)}).expect()
    hosts.shell(f"rsh n2 mount -t tmpfs tmpfs {own}").expect()
    rsh = script(folder / "login", 'host=$1; shift; exec rsh $host "PATH=$THERE:/usr/bin:/bin; $*"')

    def found(*options: str | Path) -> list[Path]:
        job = hosts.run("--rsh", rsh, "-H", "n1,n2", *options, "sh", "-c",
                        "echo $RANKD_HOST $(readlink /proc/$PPID/exe)", env={"THERE": str(on_path)})
        return [Path(line.split(" ", 1)[1]).parent for line in job.expect().lines]

    assert found("--prefix", prefix) == [own, prefix / "bin"]
    assert found("--prefix", folder) == found() == [own, on_path]
    missing = hosts.run("--rsh", rsh, "-H", "n1,n2", "true", env={"THERE": "/none"}).expect(125)
    assert re.search("on n2: .* rankd-proxy is not at the same path on this host", missing.stderr)

    hosts.spawn("rankctl", "up", "--dir", "kept", "--rsh", rsh, "--host", "n2", "--prefix", prefix,
                env={"THERE": "/none"}).finish().expect()
    hosts.shell("rankctl down --dir kept").expect()


@pytest.mark.parametrize(("real", "kind", "options"), [
    ("mpiexec.mpich", "mpich", ("-launcher-exec", "./agent", "-hosts", "guest@n1")),
    ("mpiexec.mpich", "mpich", ("-launcher", "rsh", "-launcher-exec", "./agent", "-hosts", "n1")),
    ("mpirun.openmpi", "openmpi", ("--mca", "plm_rsh_agent", "absent : agent", "-H", "guest@n1")),
    ("mpirun.openmpi", "openmpi", ("--mca", "plm_rsh_args", "-o A=1", "-H", "n1")),
])
def test_a_starter_gets_the_arguments_that_the_real_launcher_gives(
        hosts: BareHosts, folder: Path, real: str, kind: str, options: tuple[str, ...]) -> None:
    for name in "agent", "ssh":
        script(folder / name, """for word; do echo "$word"; [ "${word#*n1}" ] || break; done >new
            mv new called; exit 1""")
    variables = {**surroundings.AS_ROOT, "PATH": f"{folder}:{hosts.env['PATH']}",
                 "OMPI_MCA_orte_tmpdir_base": str(folder), "PRTE_MCA_prte_tmpdir_base": str(folder)}
    calls = []
    for program in real, str(launcher(kind)):
        job = hosts.spawn(program, *options, "true", env=variables)
        wait_until(Path("called").exists, "the starter")
        calls.append(Path("called").read_text())
        Path("called").unlink()
        # Hydra waits for ever once its starter has failed.
        if program == "mpiexec.mpich":
            job.signal(signal.SIGKILL)
        job.finish()
    assert calls[0] == calls[1] and calls[0].endswith("n1\n")


def test_open_mpi_can_do_without_the_tree(hosts: BareHosts, folder: Path) -> None:
    rsh = script(folder / "logging", 'hostname >>callers; exec rsh "$@"')
    hosts.run("--rsh", rsh, "--mca", "plm_rsh_no_tree_spawn", "1", "-H", "n1,n2", "true",
              env=ONE_BY_ONE).expect()
    assert Path("callers").read_text() == "head\nhead\n"


@pytest.mark.parametrize(("starter", "listed"), [("pbs_tmrsh", "n1"), ("agent", "n1,n2")])
def test_a_daemon_on_another_host_fails_the_launch(hosts: BareHosts, folder: Path, starter: str,
                                                   listed: str) -> None:
    rsh = script(folder / starter, 'shift; exec rsh n2 "$@"')
    for command in f"rankrun -H {listed} --rsh {rsh} touch ran", (
            f"rankctl up --dir kept --host {listed} --rsh {rsh}"):
        failed = hosts.shell(command, env={"HOME": str(hosts.temporary)}).expect(125)
        assert "cannot start a daemon on n1: the starter ran it on n2 instead" in failed.stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize(("starter", "names"), [
    ("pbs_tmrsh", "n1-ib,10.77.0.2"),
    # One name means something only to the starter, and the other is a router's.
    ("agent", "box1,192.0.2.2"),
])
def test_a_host_may_go_by_another_name(hosts: BareHosts, folder: Path, starter: str,
                                       names: str) -> None:
    hosts.shell("echo 10.77.0.1 n1-ib >>/etc/hosts").expect()
    rsh = script(folder / starter,
                 'case $1 in *2) host=n2 ;; *) host=n1 ;; esac; shift; exec rsh $host "$@"')
    job = hosts.run("--rsh", rsh, "-H", names, "hostname", env={"HOME": str(hosts.temporary)})
    assert job.expect().lines == BOTH


@pytest.mark.parametrize("starter", ["ssh", "kubectl"])
def test_the_guides_mpijob_on_test_hosts(hosts: BareHosts, folder: Path, starter: str) -> None:
    guide = (SOURCE / "docs/guides/kubernetes.md").read_text()
    [command] = re.findall(r"command: \[/opt/rankd/libexec/rankd/(.*)\]", guide)
    program, *words = (word.strip('"') for word in command.split(", "))
    suffix = ".hello.default.svc" if starter == "ssh" else ""
    Path("hostfile").write_text("".join(f"hello-worker-{at}{suffix} slots=1\n" for at in range(2)))
    hosts.shell("""set -e
        for at in 0 1; do
          echo 10.77.0.$((at + 1)) hello-worker-$at.hello.default.svc >>/etc/hosts
          rsh n$((at + 1)) hostname hello-worker-$at
        done""").expect()
    variables = {"OMPI_MCA_orte_default_hostfile": "hostfile",
                 "OMPI_MCA_orte_keep_fqdn_hostnames": "true"}
    if starter == "ssh":
        hosts.start_service(RIGS / "sshd", "n1", "n2")
        variables["OMPI_MCA_plm_rsh_args"] = "-o ConnectionAttempts=10"
    else:
        variables["OMPI_MCA_plm_rsh_agent"] = str(script(folder / "kubexec.sh", """set -x
            pod=$1; shift; exec rsh n$((${pod##*-} + 1)) "$*" </dev/null"""))
    job = hosts.spawn(BUILD / program, *words[:-1], mpi_program(), *WORLD, env=variables)
    assert job.finish().expect().lines == world_of(2)
