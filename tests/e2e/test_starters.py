"""How other hosts are reached, and which variables their ranks get there."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import BUILD, Gate, Site, mpi_program, script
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


# A stand-in ends with this to run "$@" on each of $hosts, unchanged and with a copy of stdin.
ON_EACH_HOST = r'''exec /usr/bin/python3 -c 'if True:
    import os, shlex, subprocess, sys, threading
    tasks = [subprocess.Popen(["rsh", host, shlex.join(sys.argv[2:])], stdin=subprocess.PIPE,
                              bufsize=0) for host in sys.argv[1].split()]
    def copy():
        while block := os.read(0, 4096):
            for task in tasks: task.stdin.write(block)
        for task in tasks: task.stdin.close()
    threading.Thread(target=copy, daemon=True).start()
    os._exit(max(task.wait() for task in tasks))' "$hosts" "$@"'''


def flux_instance(hosts: BareHosts, resources: str) -> dict[str, str]:
    # A stand-in, whose brokers 0, 1 and 2 are on head, n1 and n2.
    script(Path("flux"), f'''case "$1 $2" in
        "getattr hostlist") echo 'head,n[1-2]' ;;
        "getattr rank") hostname | tr -d n ;;
        "resource list") echo '{resources}' ;;
        "exec --rank="*)
          echo "$2" >>calls; hosts=$(echo "n${{2#*=}}" | sed 's/,/ n/g'); shift 2
          {ON_EACH_HOST} ;;
        *) exit 1 ;;
        esac''')
    return {"FLUX_URI": "local:///absent", "PATH": f"{Path.cwd()}:{hosts.env['PATH']}"}


@pytest.mark.parametrize("variable",
                         ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"])
def test_under_flux_each_host_has_its_own_device_list(hosts: BareHosts, variable: str) -> None:
    instance = flux_instance(hosts, "rank0/core0,gpu0 rank1/core0 rank2/core[0-1],gpu[2-3]")
    job = hosts.run("--bind-to", "none", "sh", "-c", f"echo $(hostname) ${variable}",
                    env=instance | {variable: "0"})
    assert job.expect().lines == ["head 0", "n1 -1", "n2 2,3", "n2 2,3"]


def test_one_flux_exec_serves_many_hosts(hosts: BareHosts) -> None:
    instance = flux_instance(hosts, "rank[0-2]/core0")
    job = hosts.run("-H", "n2,n1", "-l", "hostname", env=instance | {"RANKD_START_FANOUT": "1"})
    assert job.expect().lines == ["[0] n2", "[1] n1"]
    assert Path("calls").read_text() == "--rank=1,2\n"


@pytest.mark.parametrize(("allocation", "fanout", "calls"), [
    ("head 1 n1 1 n2 1", "2", ["n1", "n2"]),
    ("head 1 n1 1 n2 1", "1", ["n1 n2"]),
    # Nothing shows that LSF's names are the hosts' own.
    ("n1 1 n2 1", "1", ["n1", "n2"]),
])
def test_blaunch_runs_a_shell_on_one_host_or_many(hosts: BareHosts, allocation: str, fanout: str,
                                                  calls: list[str]) -> None:
    script(Path("blaunch"), f'''[ "$1" != -z ] || shift
        hosts=$1; shift; echo "$hosts" >>calls
        set -- sh -c "$*"
        {ON_EACH_HOST}''')
    programs = Path("it's $here").absolute()
    programs.mkdir()
    for name in "rankrun", "rankd-proxy", "rankd-shepherd":
        shutil.copy(BUILD / "bin" / name, programs)
    job = hosts.spawn(programs / "rankrun", "-H", "n2,n1", "-l", "hostname", env={
        "LSB_MCPU_HOSTS": allocation, "RANKD_START_FANOUT": fanout,
        "PATH": f"{Path.cwd()}:{hosts.env['PATH']}"})
    assert job.finish().expect().lines == ["[0] n2", "[1] n1"]
    assert sorted(" ".join(sorted(call.split()))
                  for call in Path("calls").read_text().splitlines()) == calls


def pbs_job(hosts: BareHosts, node_file: str) -> dict[str, str]:
    # A job with two slots on each host. As the real pbs_tmrsh does, the stand-in goes by the number
    # of the host's line, and passes on neither stdin nor variables.
    script(Path("pbs_tmrsh"), r'''
        line=$(grep -nxF -m 1 "$1" "$PBS_NODEFILE" | cut -d : -f 1)
        [ "$line" ] || exit 255
        host=$(sed -n "${line}s/[.].*//p" aux/7.server); shift
        exec env -i PATH="$PATH" TMPDIR="$TMPDIR" rsh $host "$(/usr/bin/python3 -c \
          'import shlex, sys; print(shlex.join(sys.argv[1:]))' "$@")" </dev/null''')
    Path("aux").mkdir()
    Path("aux/7.server").write_text(2 * "n1.site\n" + 2 * "n2.site\n")
    Path("pbs.conf").write_text(f"PBS_SERVER=server\nPBS_HOME={Path.cwd()}\n")
    Path("nodes").write_text(node_file)
    return {"PBS_JOBID": "7.server", "PBS_CONF_FILE": "pbs.conf", "PBS_NODEFILE": "nodes",
            "HOME": str(hosts.temporary), "PATH": f"{Path.cwd()}:{hosts.env['PATH']}"}


@pytest.mark.parametrize(("node_file", "lines"), [
    ("n1.site\nn2.site\n", ["[0] n1", "[1] n2"]),
    ("n2\nn1\n", ["[0] n2", "[1] n1"]),
    ("n1-ib\nn1-ib\nn2-ib\nn2-ib\n", ["[0] n1", "[1] n2"]),
], ids=["one-line-each", "reordered", "renamed"])
def test_a_rewritten_pbs_node_file_means_the_hosts_that_it_names(hosts: BareHosts, node_file: str,
                                                                 lines: list[str]) -> None:
    job = hosts.run("-ppn", 1, "-n", 2, "-l", "sh", "-c",
                    'test "$PBS_NODEFILE" = nodes && hostname', env=pbs_job(hosts, node_file))
    assert job.expect().lines == lines


def test_under_pbs_a_daemon_has_the_scripts_library_path(hosts: BareHosts, gate: Gate) -> None:
    job = hosts.start("-genvnone", gate, "/bin/sh", "-c", "echo ${LD_LIBRARY_PATH-none}",
                      env=pbs_job(hosts, "n2\n") | {"LD_LIBRARY_PATH": "/site/my lib"})
    gate.wait_for(1)
    variables = Path(f"/proc/{hosts.find('n2', 'rankd-proxy').pid}/environ").read_text()
    assert "LD_LIBRARY_PATH=/site/my lib" in variables.split("\0")
    gate.open()
    assert job.finish().expect().lines == ["none"]


def test_a_start_fails_though_torques_pbsdsh_exits_with_0(hosts: BareHosts) -> None:
    pbsdsh = script(Path("pbsdsh").absolute(), "echo 'pbsdsh: task 0 exit status 127'")
    job = hosts.run("--rsh", pbsdsh, "true", env=pbs_job(hosts, "n2\n")).expect(125)
    assert "n2" in job.stderr and "task 0 exit status 127" in job.stderr
