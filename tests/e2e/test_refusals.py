"""A launch that cannot work gets one clear message and its documented code, and leaves nothing."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, Cluster, Finished, Launcher, Site, mpi_program


def assert_refused(job: Finished, code: int, pattern: str) -> None:
    assert job.expect(code).out == b""
    assert re.fullmatch(f"rankrun: .*{pattern}.*\n", job.stderr), job


def test_missing_program(launcher: Launcher) -> None:
    job = launcher.run("-n", 2, "--oversubscribe", "no-such-program")
    assert_refused(job, 127, "no-such-program: No such file")
    assert job.report["cause"]["rank"] == 0 and job.report["cause"]["outcome"] == "not-started"


def test_missing_program_on_one_node_stops_the_other(cluster: Cluster) -> None:
    job = cluster.run("-H", "n1", "sleep", 600, ":", "-H", "n2", "./absent")
    assert_refused(job, 127, "rank 1 on n2 could not start.*absent")
    assert job.column("outcome") == ["stopped", "not-started"]


def test_program_that_may_not_be_run(launcher: Launcher) -> None:
    Path("data").write_text("not a program")
    assert_refused(launcher.run("-n", 1, "./data"), 126, "data: Permission denied")


def test_missing_directory(launcher: Launcher) -> None:
    assert_refused(launcher.run("-n", 1, "-wdir", "absent", "true"), 126, "directory .*absent")


@pytest.mark.parametrize("options, pattern", [
    (["--tag-ouput"], "--tag-ouput.*--tag-output"),
    (["--host", "n1,nowhere"], "nowhere"),
    (["-n", "17"], "17 .*16.*--oversubscribe"),
    (["-n", "2", "--stdin", "2"], "rank 2"),
    (["--exit-code", "min"], "min"),
], ids=["flag", "host", "ranks", "stdin", "value"])
def test_bad_request(cluster: Cluster, site: Site, options: list[str], pattern: str) -> None:
    job = cluster.run(*options, "touch", "ran")
    assert_refused(job, 125, pattern)
    assert (job.report["state"], job.report["exit_code"]) == ("refused", 125)
    assert not Path("ran").exists() and not site.leftovers()


def test_too_many_ranks_for_a_named_host(standalone: Launcher, site: Site) -> None:
    assert_refused(standalone.run("--host", "localhost:1", "-n", 2, "true"), 125, "slot")
    assert not site.leftovers()


def test_unreachable_cluster_is_not_replaced_by_this_host(standalone: Launcher) -> None:
    env = {"RANKD_SOCKET": str(Path("absent.sock").resolve())}
    assert_refused(standalone.run("touch", "ran", env=env), 125, "does not answer.*absent.sock")
    assert not Path("ran").exists()
    standalone.run("--standalone", "-n", 1, "touch", "ran", env=env).expect()
    assert Path("ran").exists()


def test_detach_needs_a_cluster(standalone: Launcher) -> None:
    assert_refused(standalone.run("--detach", "true"), 125, "--detach needs a cluster")


def test_report_that_cannot_be_written_is_found_first(launcher: Launcher) -> None:
    job = launcher.run("--report", "absent/report.json", "touch", "ran", report=False)
    assert_refused(job, 125, "absent/report.json")
    assert not Path("ran").exists()


def test_installed_programs_find_each_other(standalone: Launcher, folder: Path) -> None:
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "/moved"], check=True, timeout=120,
                   env=standalone.env | {"DESTDIR": str(folder)}, stdout=subprocess.DEVNULL)
    job = standalone.shell(f"""set -e
        rankrun -n 1 sh -c 'readlink /proc/$PPID/exe'
        eval "$(rankctl up --dir cluster --local 2)"
        rankrun -n 1 sh -c 'readlink /proc/$PPID/exe'
        rankrun -ppn 1 {mpi_program()} init world finalize
        rankctl down --dir cluster""", env={"PATH": f"{folder}/moved/bin:/usr/bin:/bin"}).expect()
    assert [line.startswith(f"{folder}/moved/") for line in job.lines[:2]] == [True, True]
    assert job.stdout.count("size=2 sum=1") == 2
    shutil.rmtree(folder / "moved")
