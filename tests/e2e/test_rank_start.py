"""How a rank starts: which files run, what it inherits, where it starts, and what it costs."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import (BUILD, MPICH, OPEN_MPI, Gate, Launcher, Site, mpi_program, need_root, script,
                     wait_until)
from harness.bare_hosts import RIGS, BareHosts
from harness.profiles import confirm_with_real_launcher, on_path, through


@pytest.fixture
def hosts(site: Site, folder: Path) -> Iterator[BareHosts]:
    with BareHosts(site.folder(), 1) as hosts:
        yield hosts


def executable(path: Path, content: bytes) -> Path:
    path.write_bytes(content)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("content, code, cause", [
    (b"#!/bin/sh\r\necho hello\r\n", 127, "it has Windows line endings"),
    (b"#! /no/such/python -u\n", 127, "its interpreter /no/such/python does not exist"),
    (b"#!/etc/passwd\n", 126, "its interpreter /etc/passwd cannot run: Permission denied"),
    (b"\xef\xbb\xbf#!/bin/sh\n", 126, "a byte-order mark stands before"),
    (b"echo hello\n", 126, 'it has no "#!" line'),
    (b"\x7fELF", 126, "it is cut short"),
], ids=["crlf", "no-interpreter", "bad-interpreter", "bom", "plain", "short"])
def test_a_file_that_cannot_run_is_reported_with_the_cause(standalone: Launcher, folder: Path,
                                                           content: bytes, code: int,
                                                           cause: str) -> None:
    program = executable(folder / "solver", content)
    assert f"cannot run {program}: {cause}" in standalone.run("-n", 1, program).expect(code).stderr
    on_the_path = standalone.run("-n", 1, "--path", folder, "solver").expect(code)
    assert f"cannot run solver: {cause}" in on_the_path.stderr


def test_a_program_for_another_system_is_reported_as_that(standalone: Launcher,
                                                          folder: Path) -> None:
    subprocess.run(["cc", "-x", "c", "-", "-o", "foreign", "-Wl,--dynamic-linker=/no/ld.so"],
                   input=b"int main(void) { return 0; }", check=True)
    assert "it needs the loader /no/ld.so" in standalone.run("./foreign").expect(127).stderr
    image = Path("foreign").read_bytes()
    # The two bytes at 18 name the processor, and 43 is SPARC.
    executable(folder / "sparc", image[:18] + (43).to_bytes(2, "little") + image[20:])
    assert "another kind of processor" in standalone.run("./sparc").expect(126).stderr
    assert "it is a folder" in standalone.run(folder).expect(126).stderr


def test_hydra_runs_a_script_that_names_no_interpreter(standalone: Launcher, folder: Path) -> None:
    executable(folder / "plain", b'echo "$PMI_RANK $1"\n')
    executable(folder / "junk", b"\0\1\2")
    args = ("-n", 2, "./plain", "two words")
    assert through(standalone, "intel", *args).expect().lines == ["0 two words", "1 two words"]
    assert through(standalone, "mpich", *args).expect().lines == ["0 two words", "1 two words"]
    assert "Exec format error" in through(standalone, "mpich", "./junk").stderr
    assert 'no "#!" line' in through(standalone, "openmpi", "-n", 1, "./plain").stderr
    confirm_with_real_launcher(standalone, "mpich", args, lambda done: done.lines,
                               ["0 two words", "1 two words"])


def test_hydras_ranks_inherit_descriptors(standalone: Launcher) -> None:
    world = mpi_program("steps", MPICH)
    done = standalone.shell(f"""
        exec 3>three 10>ten
        echo before >&3
        mpiexec -n 1 cat <(echo piped)
        mpiexec -n 2 bash -c 'echo rank >&3; echo rank >&10; exec {world} init world finalize'
        echo after >&3""", env=on_path(standalone, "mpich")).expect()
    assert "piped" in done.lines and done.stdout.count("size=2") == 2
    assert Path("three").read_text().split() == ["before", "rank", "rank", "after"]
    assert Path("ten").read_text().split() == ["rank", "rank"]
    for launcher in "rankrun", BUILD / "drop-in/openmpi/mpirun":
        standalone.shell(f"{launcher} -n 1 test ! -e /dev/fd/3 3</dev/null").expect()


@pytest.mark.parametrize("kind, ignored", [("mpich", 0x801), ("intel", 0x801), ("openmpi", 0)])
def test_only_hydras_ranks_inherit_ignored_signals(standalone: Launcher, kind: str,
                                                   ignored: int) -> None:
    done = standalone.spawn("env", "--default-signal", "--ignore-signal=HUP,INT,USR2,TERM",
                            "mpiexec", "-n", 1, "grep", "SigIgn", "/proc/self/status",
                            env=on_path(standalone, kind)).finish().expect()
    assert int(done.stdout.split()[1], 16) == ignored


@pytest.mark.parametrize("kind, options, name", [
    ("openmpi", (), "ALRM"), ("openmpi", (), "ABRT"), ("openmpi", (), "XCPU"),
    ("mpich", (), "ALRM"), ("intel", (), "ALRM"), ("pals", ("--forward-signals", "PWR"), "PWR")])
def test_a_launchers_signals_reach_the_ranks(standalone: Launcher, gate: Gate, kind: str,
                                             options: tuple[str, ...], name: str) -> None:
    job = standalone.spawn("mpiexec", *options, "-n", 1, "bash", "-c",
                           f"ulimit -c 0; trap 'echo caught; exit 0' {name}; {gate} & wait",
                           env=on_path(standalone, kind))
    gate.wait_for(1)
    job.signal(signal.Signals[f"SIG{name}"])
    assert job.finish().expect().lines == ["caught"]


def test_a_time_limit_sends_the_chosen_signal(standalone: Launcher) -> None:
    # A blocked signal waits for sigwait(), however slowly Python starts.
    wait = "import signal; print(signal.sigwait({signal.SIGUSR1, signal.SIGTERM}).name)"
    done = through(standalone, "intel", "-n", 1, "env", "--block-signal=USR1,TERM",
                   sys.executable, "-c", wait, I_MPI_JOB_TIMEOUT="1", I_MPI_JOB_TIMEOUT_SIGNAL="10")
    assert done.expect(255).lines == ["SIGUSR1"]


def test_a_missing_directory_gives_way_to_home_as_under_the_launcher(hosts: BareHosts,
                                                                     folder: Path) -> None:
    agent = script(folder / "agent", f'cd /; exec {RIGS}/rsh "$@"')

    def from_private_folder(kind: str, *options: str) -> tuple[int, str]:
        done = hosts.shell(f"""
            mkdir /dev/shm/private && cd /dev/shm/private && trap 'rmdir "$PWD"' EXIT
            {BUILD}/drop-in/{kind}/mpiexec --rsh {agent} -n 1 -host n1 {' '.join(options)} pwd""")
        return done.code, done.stdout.strip()

    home = hosts.spawn("rsh", "n1", "echo $HOME").finish().expect().stdout.strip()
    assert from_private_folder("openmpi") == from_private_folder("intel") == (0, home)
    assert from_private_folder("openmpi", "-wdir", "$PWD") == (126, "")
    assert from_private_folder("mpich")[1] == ""


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH])
@pytest.mark.parametrize("mount", ["nr_inodes=1", "size=4k", "ro"])
def test_a_full_or_read_only_tmp_stops_no_job(standalone: Launcher, library: str,
                                              mount: str) -> None:
    need_root("to mount a file system")
    if BUILD.is_relative_to("/tmp"):
        pytest.skip("the mount would hide the build")
    world = mpi_program("steps", library)
    done = standalone.spawn("unshare", "--mount", "sh", "-c", f"""
        cd / && unset TMPDIR && mount -t tmpfs -o {mount} tmpfs /tmp &&
        exec rankrun -n 2 --oversubscribe {world} init world finalize""").finish()
    assert done.expect().stdout.count("size=2") == 2


def test_tmpdir_moves_rankds_files_and_not_the_ranks(standalone: Launcher, folder: Path) -> None:
    show = ("-n", 1, "printenv", "PMIX_SERVER_TMPDIR", "TMPDIR")
    for options in ("--tmpdir", "new/place"), ("--mca", "orte_tmpdir_base", f"{folder}/new/place"):
        ours, theirs = through(standalone, "openmpi", *options, *show).expect().stdout.split()
        assert ours.startswith(f"{folder}/new/place/") and theirs == str(standalone.temporary)
    assert os.listdir("new/place") == []


@pytest.mark.parametrize("ranks, limit", [(8, 72), (256, 1200)])
def test_ranks_start_under_a_low_limit_on_descriptors(standalone: Launcher, gate: Gate, ranks: int,
                                                      limit: int) -> None:
    job = standalone.spawn("prlimit", f"--nofile={limit}", "mpiexec", "-n", ranks,
                           "--oversubscribe", gate, env=on_path(standalone, "openmpi"))
    wait_until(lambda: len(gate.arrivals()) == ranks or not job.is_running(), "the ranks")
    gate.open()
    job.finish().expect()
    assert len(gate.arrivals()) == ranks


def test_notices_stay_out_of_quiet_runs_and_of_a_folders_pipes(standalone: Launcher) -> None:
    crowd = ("-H", f"localhost:{(os.cpu_count() or 1) + 1}")
    assert "run unbound" in standalone.run(*crowd, "true").expect().stderr
    assert standalone.run("--quiet", *crowd, "true").expect().stderr == ""
    assert "exited with code 3" in standalone.run("-q", "-n", 1, "sh", "-c", "exit 3").stderr
    assert through(standalone, "openmpi", *crowd, "true").expect().stderr == ""
    at_a_terminal = standalone.spawn("script", "-qec", f"mpiexec {' '.join(map(str, crowd))} true",
                                     "/dev/null", env=on_path(standalone, "openmpi")).finish()
    assert "run unbound" in at_a_terminal.expect().stdout
