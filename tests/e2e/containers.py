"""Real Apptainer and Charliecloud, for an ordinary user on two hosts. scripts/test-containers
installs what these tests need, and runs them."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BUILD, MPICH, OPEN_MPI, Running, Site, mpi_program, script, wait_until
from harness.bare_hosts import RIGS, BareHosts
from harness.launcher import Word
from harness.stacks import calls, end
from other_mpis import PREFIXES, build

UID = 61234
WORLD = ("init", "world", "finalize")
TWO_HOSTS = ("--host", "n1:2,n2:2", "--bind-to", "none")
# The image borrows its libraries from the host, and has only the programs in /opt of its own.
BORROWED = [Path("/usr"), Path("/etc/alternatives"), Path("/etc/openmpi"), PREFIXES]


@dataclass(frozen=True)
class Guest:
    """An ordinary user's shell on the head host, from which ssh reaches n1 and n2."""

    hosts: BareHosts
    programs: Path
    image: Path

    def start(self, *argv: Word) -> Running:
        env = {"PATH": f"{self.programs}:{PREFIXES}/apptainer/bin:/usr/bin", "USER": "guest",
               "HOME": str(Path.cwd()), "LOGNAME": "guest"}
        return self.hosts.spawn(*argv, env=env, prefix=[
            "/usr/bin/setpriv", "--reuid", UID, "--regid", UID, "--clear-groups"])

    def apptainer(self, *options: str) -> list[Word]:
        return ["apptainer", "--silent", "exec", "--bind", ",".join(map(str, BORROWED)), *options,
                self.image]

    def charliecloud(self, *options: str) -> list[Word]:
        return ["ch-run", *(f"--bind={path}" for path in BORROWED), *options, self.image, "--"]


@pytest.fixture(scope="module")
def image(site: Site) -> Path:
    root = site.folder() / "image"
    for path in *BORROWED, *map(Path, "/dev /home /opt /proc /sys /tmp /var/tmp".split()):
        (root / path.relative_to("/")).mkdir(parents=True, exist_ok=True)
    for name in "bin", "lib", "lib64", "sbin":
        (root / name).symlink_to(f"usr/{name}")
    for name in "passwd", "group", "hosts", "localtime", "resolv.conf":
        (root / "etc" / name).touch()
    shutil.copy("/etc/ld.so.cache", root / "etc")
    for library in OPEN_MPI, MPICH:
        shutil.copy(mpi_program("steps", library), root / "opt" / library)
    for library in "ompi5", "mpich5":
        build(PREFIXES / library, "programs/steps.c", root / "opt").rename(root / "opt" / library)
    return root


@pytest.fixture
def guest(site: Site, folder: Path, image: Path) -> Iterator[Guest]:
    programs = Path(shutil.copytree(BUILD / "bin", site.folder() / "bin"))
    with BareHosts(site.folder(), 2) as hosts:
        hosts.start_service(RIGS / "sshd", "n1", "n2")
        hosts.shell(f"""set -e
            {{ cat /etc/passwd; echo guest:*:{UID}:{UID}::{folder}:/bin/sh; }} >/run/rig/passwd
            {{ cat /etc/group; echo guest:*:{UID}:; }} >/run/rig/group
            for host in 'sh -c' 'rsh n1' 'rsh n2'; do
                for file in passwd group; do $host "mount --bind /run/rig/$file /etc/$file"; done
            done
            chown {UID} /run/rig/ssh/user {folder}""").expect()
        yield Guest(hosts, programs, image)
        # Apptainer leaves the lock of --sharens.
        hosts.shell("for host in n1 n2; do rsh $host 'rm -f /dev/shm/sharens_*'; done").expect()


@pytest.fixture(params=[OPEN_MPI, MPICH, "ompi5", "mpich5"])
def program(request: pytest.FixtureRequest) -> str:
    return f"/opt/{request.param}"


def expect_one_world(guest: Guest, *command: Word, shared: int = 2) -> None:
    # Over TCP, Debian's MPICH often hangs in MPI_Finalize under any launcher.
    aborts = command[-1] == f"/opt/{MPICH}"
    steps = ("init", "world", "barrier", "3@abort=7", "pause") if aborts else WORLD
    job = guest.start("rankrun", *TWO_HOSTS, *command, *steps).finish().expect(7 if aborts else 0)
    assert job.lines == [f"rank={rank} size=4 sum=6 shared={shared} app=0" for rank in range(4)]
    assert "did not connect" not in job.stderr


@pytest.mark.parametrize("options", ["", "--cleanenv", "--contain --cleanenv --sharens",
                                     "--fakeroot"])
def test_apptainer(guest: Guest, program: str, options: str) -> None:
    expect_one_world(guest, *guest.apptainer(*options.split()), program)


@pytest.mark.parametrize("options", ["--containall", "--containall --no-pid"])
def test_apptainer_containing_all(guest: Guest, program: str, options: str) -> None:
    expect_one_world(guest, *guest.apptainer(*options.split()), program,
                     shared=1 if "mpich" in program else 2)


def test_apptainer_from_a_script(guest: Guest, program: str, folder: Path) -> None:
    line = " ".join(map(str, guest.apptainer("--cleanenv")))
    expect_one_world(guest, script(folder / "wrapper", f'{line} "$@"'), program)


@pytest.mark.parametrize("options", ["--join", "--join --uid=4242 --gid=4243"])
def test_charliecloud(guest: Guest, program: str, options: str) -> None:
    expect_one_world(guest, *guest.charliecloud(*options.split()), program)


def test_ranks_without_the_variables_are_reported(guest: Guest, program: str) -> None:
    container = guest.charliecloud("--join", "--unset-env=PMI*", "--unset-env=OMPI_MCA_s*",
                                   "--private-tmp", "--set-env=TMPDIR=/tmp",
                                   "--set-env=OMPI_MCA_ess_singleton_isolated=1")
    job = guest.start("rankrun", *TWO_HOSTS, *container, program, *WORLD).finish()
    assert job.stderr.count("has cleared the environment") == 1


@pytest.mark.parametrize("options", ["", "--containall", "--sharens"])
@pytest.mark.parametrize("command", [("/opt/openmpi", "init", "pause"), ("/usr/bin/sleep", "600")],
                         ids=["mpi", "plain"])
def test_exec_and_stacks_find_the_program(guest: Guest, options: str,
                                          command: tuple[str, ...]) -> None:
    run = guest.start("rankrun", *TWO_HOSTS, *guest.apptainer(*options.split()), *command)

    def ask(*args: Word) -> str:
        return guest.start("rankctl", *args).finish().stdout

    def program_of(rank: int) -> str:
        return ask("exec", run.pid, "--rank", rank, "--", "readlink", "/proc/%{pid}/exe").strip()

    def innermost_calls() -> set[str]:
        sample = json.loads(ask("stacks", run.pid, "--json"))
        return {calls(stack)[-1] for stack in sample["stacks"]}

    wait_until(lambda: all(program_of(rank) == command[0] for rank in range(4)),
               lambda: f"{command[0]}, not {list(map(program_of, range(4)))}, in {run!r}")
    wait_until(lambda: all("pause" in call or "sleep" in call for call in innermost_calls()),
               lambda: f"the program's calls, not {innermost_calls()}")
    end(run)
