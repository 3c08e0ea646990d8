"""The profiles of the imitated launchers, each beside the real launcher where Debian has it."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (BUILD, MPICH, OPEN_MPI, SOURCE, Finished, Gate, Launcher, mpi_program,
                     product, script, surroundings, wait_until)
from harness.launcher import Json, Word
from harness.profiles import RANK, REAL, confirm_with_real_launcher, on_path, through


def need_open_mpi_4(shell: Launcher, kind: str, why: str) -> None:
    if kind == "openmpi" and ") 4." not in shell.shell("mpirun.openmpi --version").stdout:
        pytest.skip(f"needs Open MPI 4 to compare with: {why}")


def files_in(folder: str) -> dict[str, list[str]]:
    """Also removes them."""
    found = {str(path.relative_to(folder)): sorted(path.read_text().splitlines())
             for path in Path(folder).rglob("*") if path.is_file()}
    shutil.rmtree(folder)
    return found


def test_a_link_is_known_by_its_folder_however_it_is_reached(cluster: Launcher) -> None:
    Path("hosts").write_text("n1\nn1\nn2\nn1\n")
    os.symlink(BUILD / "drop-in/mpich/mpiexec", "alias")
    os.symlink(BUILD / "drop-in/mpich", "bin")

    def hosts(launcher: Word, kind: str = "mpich") -> str:
        job = cluster.spawn(launcher, "-f", "hosts", "-n", 4, "-l", "printenv", "RANKD_HOST",
                            env=on_path(cluster, kind))
        return " ".join(line.split()[1] for line in job.finish().expect().lines)

    assert hosts("mpiexec", "mpich") == hosts("./alias") == hosts("bin/mpirun") == "n1 n1 n2 n1"
    assert hosts(product("rankrun")) == "n1 n1 n1 n2"


@pytest.mark.parametrize(("kind", "pattern"), [
    ("openmpi", r"^mpirun \(Open MPI\) \d+\.\d+\.\d+$"),
    ("mpich", r"^HYDRA build details:\n +Version: +\d+\.\d+\.\d+$"),
    ("intel", r"^Intel\(R\) MPI Library for Linux\* OS, Version \d{4}\.\d+ "),
    ("pals", r"^mpirun version \d+\.\d+\.\d+"),
])
def test_the_version_names_rankd_and_one_launcher(standalone: Launcher, kind: str,
                                                  pattern: str) -> None:
    text = standalone.shell("mpirun --version", env=on_path(standalone, kind)).expect().stdout
    assert "rankd" in text and re.search(pattern, text, re.MULTILINE)
    # Horovod looks for these, in this order.
    words = {"Open MPI": "openmpi", "OpenRTE": "openmpi", "MPICH": "mpich", "HYDRA": "mpich",
             "Intel(R) MPI": "intel"}
    assert {owner for word, owner in words.items() if word in text} == {kind} - {"pals"}


def test_petsc_finds_what_it_looks_for(standalone: Launcher) -> None:
    assert "--oversubscribe" in through(standalone, "openmpi", "-help", "all").expect().stdout
    for kind in "openmpi", "mpich", "intel":
        variables = through(standalone, kind, "-n", 1, "printenv").expect().stdout
        assert ("OMPI_COMM_WORLD_SIZE" in variables) == (kind == "openmpi")
        assert "MPIR_CVAR_CH3" not in variables


def test_cmake_finds_the_folders_launcher_and_the_real_compiler(standalone: Launcher) -> None:
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(users C)\nfind_package(MPI REQUIRED)\n"
        'message(STATUS "run ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG}")\n')
    found = standalone.shell("cmake -G Ninja -B build", env=on_path(standalone, "openmpi"),
                             limit=180)
    assert f"run {BUILD}/drop-in/openmpi/mpiexec -n" in found.expect().stdout


@pytest.mark.parametrize(("kind", "commands", "code"), [
    ("openmpi", f"[ {RANK} = 1 ] && exit 3; exec sleep 600", 3),
    ("openmpi", f"[ {RANK} = 1 ] && kill -KILL $$; exec sleep 600", 137),
    ("mpich", f"exit $(({RANK} % 2 * ({RANK} + 2)))", 7),
    ("mpich", f"[ {RANK} = 1 ] && kill -KILL $$; exec sleep 600", 9),
])
def test_a_job_ends_as_under_the_real_launcher(standalone: Launcher, kind: str, commands: str,
                                               code: int) -> None:
    args = ("-n", 4, "sh", "-c", commands)
    through(standalone, kind, *args).expect(code)
    confirm_with_real_launcher(standalone, kind, args, lambda job: job.code, code)


@pytest.mark.parametrize(("kind", "code"), [("openmpi", 110), ("mpich", 255), ("intel", 255),
                                            ("pals", 124)])
def test_a_time_limit_gives_that_launchers_code(standalone: Launcher, kind: str,
                                                code: int) -> None:
    through(standalone, kind, "-n", 1, "sleep", 600, MPIEXEC_TIMEOUT="200ms").expect(code)


@pytest.mark.parametrize(("kind", "options", "waits"), [
    ("openmpi", ("--mca", "orte_abort_on_non_zero_status", 0), True),
    ("openmpi", ("--runtime-options", "error-nonzero-status=false"), True),
    ("intel", (), True),
    ("pals", (), False),
    ("pals", ("--no-abort-on-failure",), True),
])
def test_whether_one_bad_exit_stops_the_others(standalone: Launcher, gate: Gate, kind: str,
                                               options: tuple[Word, ...], waits: bool) -> None:
    job = standalone.spawn("mpiexec", *options, "-n", 2, "sh", "-c",
                           f"[ $RANKD_RANK = 0 ] && exit 3; {gate}; echo survived",
                           env=on_path(standalone, kind))
    if waits:
        def shown() -> Json:
            report: Json = json.loads(standalone.shell(f"rankctl show {job.pid} --json").out)
            return report

        gate.wait_for(1)
        wait_until(lambda: "outcome" in shown()["ranks"][0], "rank 0's end")
        assert shown()["state"] == "running"
        gate.open()
    assert job.finish().expect(3).lines == waits * ["survived"]


def test_open_mpis_ranks_keep_the_line_before_a_crash(standalone: Launcher) -> None:
    crash = ("-n", 1, mpi_program(), "print=last words", "signal=11")
    assert through(standalone, "openmpi", *crash).expect(139).out == b"last words\n"
    assert standalone.run(*crash).expect(139).out == b""
    confirm_with_real_launcher(standalone, "openmpi", crash,
                               lambda job: (job.code, "last words" in job.lines), (139, True))


@pytest.mark.parametrize(("kind", "size", "options"), [
    ("openmpi", 2, ("--output-filename", "logs")),
    ("openmpi", 10, ("--output-filename", "logs", "--tag-output")),
    ("openmpi", 2, ("--output-filename", "logs:nocopy")),
    ("openmpi", 2, ("--output-filename", "logs:nojobid")),
    ("mpich", 2, ("-outfile-pattern", "logs/%r.%g.out", "-errfile-pattern", "logs/%p.err", "-l")),
    ("mpich", 2, ("-outfile", "logs/all", "-prepend-pattern", "%%%r@%h ")),
])
def test_output_goes_where_the_real_launcher_puts_it(standalone: Launcher, kind: str, size: int,
                                                     options: tuple[str, ...]) -> None:
    need_open_mpi_4(standalone, kind, "5 names its files in another way")

    def observe(job: Finished) -> tuple[int, list[str], list[str], dict[str, list[str]]]:
        errors = sorted(line for line in job.stderr.splitlines() if "rankrun" not in line)
        files = files_in("logs")
        os.mkdir("logs")
        return job.code, job.lines, errors, files

    os.mkdir("logs")
    args: tuple[Word, ...] = ("-n", size, *options, "sh", "-c",
                              f"echo out {RANK}; [ {RANK} = 0 ] || echo err {RANK} >&2")
    ours = observe(through(standalone, kind, *args).expect())
    assert ours[-1]
    confirm_with_real_launcher(standalone, kind, args, observe, ours)


def test_files_for_more_ranks_than_may_be_open(standalone: Launcher) -> None:
    standalone.run("-n", 300, "-outfile-pattern", "logs/%R.out", "-errfile-pattern", "logs/%R.err",
                   "sh", "-c", "echo a$RANKD_RANK; echo b >&2; echo c").expect()
    assert files_in("logs") == {f"{rank:03}.{kind}": lines for rank in range(300)
                                for kind, lines in (("out", [f"a{rank}", "c"]), ("err", ["b"]))}


def test_an_output_file_that_cannot_be_written_fails_the_job(standalone: Launcher) -> None:
    job = standalone.run("-n", 1, "-outfile-pattern", "/dev/full", "echo", "lost").expect(125)
    assert "cannot write /dev/full" in job.stderr


def test_open_mpis_parameter_files_steer_the_launch(standalone: Launcher, folder: Path) -> None:
    (folder / ".openmpi").mkdir()
    (folder / ".openmpi/mca-params.conf").write_text(
        "hwloc_base_binding_policy = none\nmca_base_env_list = FROM_FILE=1\n")
    Path("tune").write_text("-x TUNED=2\n--mca hwloc_base_binding_policy hwthread\n")
    show = ("-n", 1, "sh", "-c", "echo $FROM_FILE $(nproc)")
    unbound = [f"1 {len(os.sched_getaffinity(0))}"]
    assert through(standalone, "openmpi", *show, HOME=str(folder)).expect().lines == unbound
    tuned = through(standalone, "openmpi", "--tune", "tune", "-n", 1, "sh", "-c",
                    "echo $TUNED $(nproc)", HOME=str(folder))
    assert tuned.expect().lines == ["2 1"]
    confirm_with_real_launcher(standalone, "openmpi", show, lambda job: job.lines, unbound,
                               HOME=str(folder))


def test_open_mpis_prefix_leads_to_its_programs_and_libraries(standalone: Launcher,
                                                              folder: Path) -> None:
    (folder / "bin").mkdir()
    script(folder / "bin/show", 'echo "${PATH%%:*} $LD_LIBRARY_PATH"')
    job = through(standalone, "openmpi", "--prefix", folder, "-n", 1, "show", LD_LIBRARY_PATH="/x")
    assert job.expect().lines == [f"{folder}/bin {folder}/lib:/x"]


def test_pals_tells_ranks_their_places(cluster: Launcher) -> None:
    Path("nodes").write_text("n1\nn2\n")
    job = through(cluster, "pals", "-l", "-d", 2, "--cpu-bind", "depth", "sh", "-c",
                  "echo $PALS_RANKID $PALS_NODEID $PALS_LOCAL_RANKID $PALS_LOCAL_SIZE $PALS_DEPTH "
                  "$RANKD_CPUS", PBS_NODEFILE="nodes", PALS_NRANKS="3", PALS_PPN="2")
    assert job.expect().lines == [
        "n1 0: 0 0 0 2 2 0-1", "n1 1: 1 0 1 2 2 2-3", "n2 2: 2 1 0 1 2 0-1"]


def test_mpich_starts_one_rank_unless_told(standalone: Launcher) -> None:
    args = ("printenv", "GFORTRAN_UNBUFFERED_PRECONNECTED")
    assert through(standalone, "mpich", *args).expect().lines == ["y"]
    confirm_with_real_launcher(standalone, "mpich", args, lambda job: job.lines, ["y"])


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH])
def test_the_universe_has_the_size_that_is_asked_for(standalone: Launcher, library: str) -> None:
    program = mpi_program("surroundings", library)
    assert "world universe=9" in standalone.run("-n", 1, "-usize", 9, program).expect().lines


@pytest.mark.parametrize("library", [OPEN_MPI, MPICH])
def test_a_rank_finds_what_it_finds_under_its_own_launcher(standalone: Launcher,
                                                           library: str) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    surroundings.compare(standalone, REAL[library][0], library,
                         mpi_program("surroundings", library), {})


@pytest.mark.parametrize(("kind", "command"), [("openmpi", "mpirun.openmpi --help all"),
                                               ("mpich", "mpiexec.mpich -help")])
def test_every_option_in_the_real_launchers_help_is_known(standalone: Launcher, kind: str,
                                                          command: str) -> None:
    need_open_mpi_4(standalone, kind, "the help of 5 lists no option")
    text = standalone.shell(command, env=surroundings.AS_ROOT).stdout
    options = {option for names in re.findall(r"^ {0,4}(-[-\w|/]+)", text, re.MULTILINE)
               for option in re.split("[|/]", names)}
    assert len(options) > 30
    known = (SOURCE / "docs/reference/options.md").read_text()
    assert [option for option in sorted(options)
            if not re.search(f"`--?{option.lstrip('-')}`", known)] == []
