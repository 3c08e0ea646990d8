"""Open MPI 5, MPICH 5 and Intel MPI. scripts/test-mpis installs them and runs these tests."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, SOURCE, Finished, Launcher, Site, ids, surroundings
from harness.bare_hosts import BareHosts
from harness.launcher import Word

PREFIXES = Path(os.environ.get("RANKD_MPIS", ""))
INTEL = PREFIXES / "impi"
# What Intel's own activation script sets, and the one fabric that every machine has.
INTEL_SETTINGS = {"I_MPI_ROOT": str(INTEL), "FI_PROVIDER": "tcp",
                  "FI_PROVIDER_PATH": str(INTEL / "lib")}
WORLD = ("init", "world", "finalize")
TWO_HOSTS = ("--rsh", "rsh", "--host", "n1:2,n2:2")
MACHINE_FILE = ("-machinefile", "hosts")
SENDRECV = (INTEL / "bin/IMB-MPI1", "-map", "2x2", "-iter", 4, "-msglog", "2:4", "Sendrecv")


@dataclass(frozen=True)
class Library:
    steps: Path
    settings: dict[str, str]
    prefix: Path


@dataclass(frozen=True)
class Place:
    """Where four ranks run, and how many of them share a node."""

    launcher: Launcher
    options: tuple[Word, ...]
    shared: int

    def run(self, library: Library, *args: Word) -> Finished:
        return self.launcher.run(*self.options, *args, env=library.settings)


def build(prefix: Path, source: str, folder: Path) -> Path:
    # Intel's runtime comes with no header. It has the ABI of Debian's MPICH.
    headers = [f"-I{prefix}/include"] if prefix != INTEL else subprocess.check_output(
        ["pkg-config", "--cflags-only-I", "mpich"], text=True).split()
    program = folder / Path(source).stem
    subprocess.run(["cc", *headers, "-o", program, SOURCE / "tests/e2e" / source,
                    f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"], check=True)
    assert f"{prefix}/lib/libmpi.so" in subprocess.check_output(["ldd", program], text=True)
    return program


@pytest.fixture(scope="session", params=["ompi5", "mpich5", "impi"])
def library(request: pytest.FixtureRequest, site: Site) -> Library:
    prefix = PREFIXES / request.param
    return Library(build(prefix, "programs/steps.c", site.folder()),
                   INTEL_SETTINGS if prefix == INTEL else {}, prefix)


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 2) as hosts:
        yield hosts


@pytest.fixture(params=["standalone", "cluster", "hosts"])
def place(request: pytest.FixtureRequest) -> Place:
    options = {"standalone": (), "cluster": ("--host", "n1:2,n2:2"),
               "hosts": (*TWO_HOSTS, "--bind-to", "none")}[request.param]
    return Place(request.getfixturevalue(request.param), options, 2 if options else 4)


def test_two_programs_form_one_world(library: Library, place: Place) -> None:
    job = place.run(library, "-n", 1, library.steps, *WORLD, ":", "-n", 3, library.steps, *WORLD)
    assert job.expect().lines == [
        f"rank={rank} size=4 sum=6 shared={place.shared} app={min(rank, 1)}" for rank in range(4)]


def test_ranks_that_take_turns_know_their_neighbours(library: Library, hosts: BareHosts) -> None:
    job = hosts.run("--rsh", "rsh", "-H", "n1:3,n2:2", "--map-by", "node", "--bind-to", "none",
                    library.steps, *WORLD, env=library.settings)
    assert job.expect().lines == [
        f"rank={rank} size=5 sum=10 shared={3 - rank % 2} app=0" for rank in range(5)]


def test_slurms_variables_do_not_mislead_it(library: Library, standalone: Launcher) -> None:
    host = os.uname().nodename
    allocation = {"SLURM_JOB_ID": "7", "SLURM_JOBID": "7", "SLURM_NODELIST": host,
                  "SLURM_JOB_NODELIST": host, "SLURM_TASKS_PER_NODE": "2", "SLURM_NNODES": "1"}
    job = standalone.run("--bind-to", "none", library.steps, *WORLD,
                         env=library.settings | allocation)
    assert job.expect().lines == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


@pytest.mark.parametrize(("value", "code"), [(7, 7), (256, 1)])
def test_an_abort_gives_its_code(library: Library, place: Place, value: int, code: int) -> None:
    job = place.run(library, "-n", 4, library.steps, "init", "barrier", f"3@abort={value}", "pause")
    cause = job.expect(code).report["cause"]
    assert (cause["rank"], cause["outcome"], cause["code"]) == (3, "aborted", value)


def test_a_rank_that_never_connects_ends_the_job(library: Library, place: Place) -> None:
    cause = place.run(library, "-n", 4, library.steps, "2@exit=0", *WORLD).expect(1).report["cause"]
    assert (cause["rank"], cause["outcome"]) == (2, "missed-wireup")


def test_a_job_that_ends_inside_mpi_init_leaves_no_memory(library: Library,
                                                          hosts: BareHosts) -> None:
    # The ranks on n1 have time to make their shared memory, and n2's never come.
    job = hosts.run(*TWO_HOSTS, "--bind-to", "none", library.steps, "2@run=sleep 2", "2@exit=0",
                    "3@pause", *WORLD, env=library.settings)
    assert job.expect(1).report["cause"]["outcome"] == "missed-wireup"


def test_a_rank_finds_what_it_finds_under_its_own_launcher(library: Library,
                                                           standalone: Launcher) -> None:
    folder = {"ompi5": "openmpi", "mpich5": "mpich", "impi": "intel"}[library.prefix.name]
    found = surroundings.compare(standalone, library.prefix / "bin/mpiexec", folder,
                                 build(library.prefix, "programs/surroundings.c", Path.cwd()),
                                 library.settings)
    assert found.get("world oversubscribed") == ("0" if folder == "openmpi" else None)


def test_settings_for_srun_do_not_mislead_it(library: Library, standalone: Launcher) -> None:
    for_srun = {"I_MPI_PMI": "pmi2", "I_MPI_PMI_LIBRARY": "/usr/lib/x86_64-linux-gnu/libpmi2.so.0"}
    job = standalone.run("-n", 2, library.steps, *WORLD, env=library.settings | for_srun)
    assert job.expect().lines == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_a_task_runs_it_on_a_host_without_a_network(library: Library, standalone: Launcher) -> None:
    job = standalone.run("--array", 1, library.steps, *WORLD, env=library.settings)
    assert job.expect().lines == ["rank=0 size=1 sum=0 shared=1 app=0"]


def test_a_task_may_run_it_twice_and_under_its_own_launcher(library: Library,
                                                            hosts: BareHosts) -> None:
    program = f"{library.steps} {' '.join(WORLD)}"
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    job = hosts.run("--array", 1, "--cpus-per-rank", 2, "sh", "-ec",
                    f"{program}; {library.prefix}/bin/mpiexec -n 2 {program}; {program}",
                    env=library.settings | as_root | {"TMPDIR": os.getcwd()})
    assert job.expect().lines == 2 * ["rank=0 size=1 sum=0 shared=1 app=0"] + [
        f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_sruns_variables_do_not_mislead_it(library: Library, standalone: Launcher) -> None:
    step = {"SLURM_JOB_ID": "7", "SLURM_JOBID": "7", "SLURM_STEP_ID": "0", "SLURM_STEPID": "0",
            "SLURM_JOB_NODELIST": "localhost", "SLURM_NODELIST": "localhost"}
    job = standalone.run("-n", 2, library.steps, *WORLD, env=library.settings | step)
    assert job.expect().lines == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_it_can_launch_after_its_own_mpi_init(library: Library, standalone: Launcher) -> None:
    inner = f"run=rankrun -n 2 {library.steps} {' '.join(WORLD)}"
    # With no launcher to remove them, Open MPI leaves its own files behind.
    here = {"TMPDIR": os.getcwd(), "OMPI_MCA_btl_sm_backing_directory": os.getcwd()}
    job = standalone.spawn(library.steps, "init", inner, "finalize",
                           env=library.settings | here).finish()
    assert job.expect().lines == [f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_a_port_serves_it_behind_a_wrapper_that_closes_descriptors(library: Library,
                                                                   hosts: BareHosts) -> None:
    call = "import subprocess, sys; exit(subprocess.call(sys.argv[1:]))"
    job = hosts.run(*TWO_HOSTS, "--bind-to", "none", "python3", "-c", call, library.steps, *WORLD,
                    env=library.settings)
    assert job.expect().lines == [f"rank={rank} size=4 sum=6 shared=2 app=0" for rank in range(4)]


@pytest.mark.parametrize("fate", ["0", "crash"])
def test_mpich_5_spawns_with_no_launcher(launcher: Launcher, fate: str) -> None:
    program = build(PREFIXES / "mpich5", "programs/dynamic.c", Path.cwd())
    env = {"PATH": f"{BUILD}/drop-in/mpich:/usr/bin", "MPIR_CVAR_CH4_NETMOD": "ofi"}
    earlier = set(Path("/dev/shm").glob("mpich_shm_*"))
    # The pipe stays open until the program's mpiexec has ended too.
    job = launcher.shell(f"set -o pipefail; {program} spawn 2 {fate} | cat", env=env)
    if fate == "crash":
        assert job.code != 0 and "was killed by" in job.stderr
        # The program made this file before it had a launcher, and removes it only in MPI_Finalize.
        [own] = set(Path("/dev/shm").glob("mpich_shm_*")) - earlier
        own.unlink()
    else:
        assert job.expect().lines == 2 * ["child world=2 merged=3"] + ["parent world=1 merged=3"]


def run_sendrecv(launcher: Launcher, machines: str, *options: Word, **settings: Any) -> Finished:
    Path("hosts").write_text(machines)
    job = launcher.run("--dialect", "intel", "--rsh", "rsh", "-np", 4, *options, *SENDRECV,
                       env=INTEL_SETTINGS | settings).expect()
    assert "#processes = 4" in job.stdout
    assert re.search(r"^ +16 +4 +[0-9.]+", job.stdout, re.MULTILINE), job.stdout
    return job


def test_imb_takes_turns_round_a_machine_file(hosts: BareHosts) -> None:
    assert run_sendrecv(hosts, "n1\nn2\n", *MACHINE_FILE).column("host") == 2 * ["n1", "n2"]


def test_imb_with_ranks_per_node(hosts: BareHosts) -> None:
    job = run_sendrecv(hosts, "n1\nn2\n", "-f", "hosts", "-ppn", 2)
    assert job.column("host") == ["n1", "n1", "n2", "n2"]


def test_imb_is_pinned_to_a_list_of_real_cpus(hosts: BareHosts) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    order = [cpus[-1], cpus[0]]
    job = run_sendrecv(hosts, "n1:2\nn2:2\n", *MACHINE_FILE,
                       I_MPI_PIN_PROCESSOR_LIST=f"{order[0]},{order[1]}")
    assert list(map(ids, job.column("cpus"))) == [{cpu} for cpu in 2 * order]


def test_imb_is_pinned_to_domains(cluster: Launcher) -> None:
    job = run_sendrecv(cluster, "n1:2\nn2:2\n", *MACHINE_FILE, I_MPI_PIN_DOMAIN="socket")
    assert job.column("cpus") == 2 * ["0-3", "4-7"]


def for_open_mpi_5(source: str) -> Path:
    return build(PREFIXES / "ompi5", source, Path.cwd())


def test_open_mpi_5_yields_only_where_ranks_share_cpus(standalone: Launcher) -> None:
    program = for_open_mpi_5("programs/surroundings.c")
    for size, yields in (1, 0), ((os.cpu_count() or 1) + 1, 1):
        found = standalone.run("-n", size, program).expect().lines
        assert f"world oversubscribed={yields}" in found


@pytest.mark.parametrize("wrapper", [(), ("sh", "-c", '"$@"; exit $?', "sh")],
                         ids=["bare", "wrapped"])
def test_a_death_is_the_cause_when_open_mpi_5_aborts_for_it(standalone: Launcher,
                                                            wrapper: tuple[str, ...]) -> None:
    program = for_open_mpi_5("open_mpi_5/slow_death.c")
    job = standalone.run("-n", 3, "--oversubscribe", *wrapper, program,
                         env={"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self",
                              "OMPI_MCA_btl_tcp_if_include": "lo"}).expect(137)
    assert job.report["cause"]["rank"] == 1 and "aborted" in job.column("outcome")


def test_ulfm_shrinks_and_finishes(launcher: Launcher) -> None:
    job = launcher.run("-n", 4, "--map-by", "node", "--keep-going", "--exit-code", "ignore",
                       for_open_mpi_5("open_mpi_5/ulfm.c")).expect()
    assert job.lines == 3 * ["survivors=3"]
    assert job.column("outcome") == ["exited", "signaled", "exited", "exited"]


@pytest.mark.parametrize("name", ["ompi5", "mpich5"])
def test_a_session_works_or_the_server_is_named(name: str, place: Place) -> None:
    program = build(PREFIXES / name, "open_mpi_5/session.c", Path.cwd())
    job = place.launcher.run(*place.options, "-n", 4, program)
    if name == "ompi5" and place.launcher.server_version() < [4, 2, 4]:
        assert job.lines == 4 * ["refused"] and "needs OpenPMIx 5.0 or later" in job.stderr
    else:
        assert job.expect().lines == 4 * ["size=4"]


@pytest.mark.parametrize("name", ["ompi5", "mpich5"])
def test_no_rank_discovers_the_devices_itself(name: str, place: Place) -> None:
    program = build(PREFIXES / name, "programs/steps.c", Path.cwd())
    trace = ("strace", "-f", "-e", "trace=openat", "-o", Path.cwd() / "calls.%{rank}")
    job = place.launcher.run(*place.options, "-n", 4, "--expand", *trace, program, *WORLD).expect()
    assert [line.split()[1] for line in job.lines] == 4 * ["size=4"]
    calls = Path("calls.3").read_text()
    assert "libmpi.so" in calls and not re.search(r'/pci/devices/.*/config"', calls)


def test_two_jobs_connect_by_name(library: Library, cluster: Launcher) -> None:
    dynamic = build(library.prefix, "programs/dynamic.c", Path.cwd())
    # The addresses of MPICH's default transport can be too long for a port's name.
    settings = library.settings | {"MPIR_CVAR_CH4_NETMOD": "ofi"}
    server = cluster.start("--host", "n1:2", dynamic, "accept", "shop", env=settings)
    server.wait_for_stdout("published")
    client = cluster.run("--host", "n2", "-n", 1, dynamic, "connect", "shop", env=settings)
    assert client.expect().lines == ["client world=1 merged=3"]
    assert server.finish().expect().lines == ["published"] + 2 * ["server world=2 merged=3"]


@pytest.mark.parametrize("option", ["--stop-on-exec", "--stop-in-init"])
def test_a_held_job_runs_once_it_is_released(library: Library, standalone: Launcher,
                                             option: str) -> None:
    job = standalone.start(option, "-n", 2, library.steps, *WORLD, env=library.settings)
    job.wait_for_stderr("is held")
    job.signal(signal.SIGCONT)
    assert job.finish().expect().lines == [
        f"rank={rank} size=2 sum=1 shared=2 app=0" for rank in range(2)]


def test_spawned_ranks_join_their_parents(library: Library, place: Place) -> None:
    job = place.run(library, "-n", 2, build(library.prefix, "programs/dynamic.c", Path.cwd()),
                    "spawn", 2).expect()
    assert job.lines == 2 * ["child world=2 merged=4"] + 2 * ["parent world=2 merged=4"]
