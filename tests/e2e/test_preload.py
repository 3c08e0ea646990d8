"""--preload-binary and --preload-files, on hosts that do not have the user's folder."""

import hashlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, Cluster, Gate, HostsCluster, Launcher, Site, mpi_program, script

EVERYWHERE = ("-ppn", 1, "--bind-to", "none")


def mount_on(hosts: HostsCluster, node: str, folder: Path, size: str) -> None:
    """The node has a mount namespace of its own."""
    hosts.spawn("nsenter", "--target", hosts.pid(node), "--mount", "mount", "-t", "tmpfs", "-o",
                f"size={size}", "tmpfs", folder).finish().expect()


@pytest.fixture
def hosts(site: Site, folder: Path, monkeypatch: pytest.MonkeyPatch) -> HostsCluster:
    """The working directory is on the login node alone."""
    hosts = site.hosts(2)
    (folder / "home/work").mkdir(parents=True)
    for node in hosts.node_names:
        mount_on(hosts, node, folder / "home", "1m")
    monkeypatch.chdir(folder / "home/work")
    return hosts


def test_the_program_and_its_files_reach_every_host(hosts: HostsCluster) -> None:
    shutil.copy(mpi_program(), "solver")
    hosts.run(*EVERYWHERE, "./solver").expect(126)
    job = hosts.run(*EVERYWHERE, "--preload-binary", "./solver", "init", "world", "finalize")
    assert job.expect().stdout.count(" size=2 sum=1 shared=1 ") == 2

    Path("inputs/deep").mkdir(parents=True)
    Path("inputs/deep/mesh").write_bytes(mesh := os.urandom(20 << 20))
    Path("../empty").touch()
    script(Path("check"), "sha256sum inputs/deep/mesh; stat -c '%n %a %s' empty; stat -c %a .; cat")
    job = hosts.run(*EVERYWHERE, "--preload-binary", "--preload-files", "inputs/,../empty",
                    "./check", input=b"input\n").expect()
    assert job.lines == sorted(["input", *2 * [
        f"{hashlib.sha256(mesh).hexdigest()}  inputs/deep/mesh", "empty 600 0", "700"]])
    assert not list(hosts.dir.glob("**/mesh"))


def results(number: int = 1) -> dict[str, str]:
    folder = Path(f"rankrun-results.{number}")
    return {str(path.relative_to(folder)): path.read_text() if path.is_file() else "folder"
            for path in folder.rglob("*") if path.is_file() or not any(path.iterdir())}


def test_a_sweep_carries_them_once_and_each_task_has_its_own(hosts: HostsCluster) -> None:
    script(Path("task"), 'echo $(cat data) $(ls) $RANKD_FILES; echo $RANKD_ITEM >data; touch made')
    Path("data").write_text("same")
    job = hosts.start("--array", "1-4", *EVERYWHERE, "--preload-binary", "--preload-files", "data",
                      "./task")
    job.wait_for_stdout("same")
    Path("data").write_text("later")
    lines = job.finish().expect().lines
    assert [line.split()[:-1] for line in lines] == 8 * [["same", "data", "task"]]
    assert not any(Path(line.split()[-1]).exists() for line in lines)
    assert results() == {f"task.{task}/{host}/{name}": text for task in range(4) for host in ("n1",
                                                                                              "n2")
                         for name, text in (("data", f"{task + 1}\n"), ("made", ""))}


def test_the_job_that_holds_a_sweeps_files_starts_no_process(hosts: HostsCluster,
                                                             gate: Gate) -> None:
    Path("data").write_text("same")
    sweep = hosts.start("--array", "1-1", *EVERYWHERE, "--preload-files", "data", gate)
    gate.wait_for(2)
    holder = next(job["job"] for job in hosts.jobs() if job.get("name") == "preload")
    pids = [rank["pid"] for rank in hosts.show(holder)["ranks"]]
    assert len(pids) == 2
    for pid in pids:
        assert Path(f"/proc/{pid}/comm").read_text() == "rankd-shepherd\n"
        assert Path(f"/proc/{pid}/task/{pid}/children").read_text() == ""
    gate.open()
    sweep.finish().expect()
    assert {rank["outcome"] for rank in hosts.show(holder)["ranks"]} == {"stopped"}


def test_new_and_changed_files_come_back_beside_the_callers(hosts: HostsCluster) -> None:
    Path("case/out").mkdir(parents=True)
    for name in "case/input", "case/restart":
        Path(name).write_text("old\n")
    work = """cd case; head -c 9000000 /dev/zero >out/field; echo new >restart; mkdir empty
        ln -s out/field latest; exit 3"""
    for number in 1, 2:
        job = hosts.run("--host", "n2", "--preload-files", ".", "sh", "-ec", work).expect(3)
        assert f"the files that the ranks have made are in rankrun-results.{number}\n" in job.stderr
        assert results(number) == {"case/out/field": 9_000_000 * "\0", "case/restart": "new\n",
                                   "case/empty": "folder", "case/latest": 9_000_000 * "\0"}
    assert os.readlink("rankrun-results.1/case/latest") == "out/field"
    assert Path("case/restart").read_text() == "old\n" and os.listdir("case/out") == []
    assert hosts.run("--preload-files", "case", *EVERYWHERE, "true").expect().stderr == ""
    assert not Path("rankrun-results.3").exists()


def test_what_a_stopped_job_has_saved_comes_back(launcher: Launcher, gate: Gate) -> None:
    Path("data").touch()
    job = launcher.start("-n", 1, "--preload-files", "data", "sh", "-c",
                         f"trap 'echo state >checkpoint; exit' TERM; {gate} & wait")
    gate.wait_for(1)
    job.signal(signal.SIGTERM)
    job.finish().expect(143)
    assert results() == {"checkpoint": "state\n"}


def test_a_failed_attempts_files_are_set_aside(launcher: Launcher) -> None:
    Path("data").touch()
    work = ("--retries", 1, "--preload-files", "data", "sh", "-c",
            "echo $RANKD_ATTEMPT >>data; [ $RANKD_ATTEMPT = 1 ]")
    launcher.run("--array", 1, *work).expect()
    assert results() == {"task.0.attempt.0/data": "0\n", "task.0/data": "1\n"}
    launcher.run("-n", 1, *work).expect()
    assert (results(2), results(3)) == ({"data": "0\n"}, {"data": "1\n"})


@pytest.mark.parametrize("sweep", [[], ["--array", "1-99", "--journal", "done"]],
                         ids=["job", "sweep"])
def test_results_that_cannot_be_stored_fail_the_run(cluster: Launcher, sweep: list[str]) -> None:
    Path("data").touch()
    job = cluster.run(*sweep, "-n", 1, "--rlimits", "none", "--preload-files", "data", "sh", "-c",
                      "head -c 2000000 /dev/zero >large", prefix=("prlimit", "--fsize=1000000"))
    assert "cannot store the result file large: File too large" in job.expect(125).stderr
    assert not sweep or job.report["tasks"][-1]["state"] == "not-run"


def test_open_mpis_folder_stays_where_the_host_has_the_files(hosts: HostsCluster,
                                                             folder: Path) -> None:
    def run_in(directory: Path) -> None:
        (directory / "data").write_text("42\n")
        hosts.shell(f"cd {directory}; {BUILD}/drop-in/openmpi/mpirun -H n1 --preload-files data "
                    "cp data copy").expect()

    run_in(folder)
    assert (folder / "copy").exists() and not list(folder.glob("rankrun-results.*"))
    run_in(Path.cwd())
    assert results() == {"copy": "42\n"}


def test_a_file_that_shrinks_on_its_way_fails_the_job(cluster: Cluster, gate: Gate) -> None:
    holder = cluster.start("--host", "n1:8", gate)
    gate.wait_for(8)
    Path("data").write_bytes(bytes(1000))
    job = cluster.start("--host", "n1", "--preload-files", "data", "true")
    job.wait_for_stderr("waiting")
    os.truncate("data", 10)
    gate.open()
    assert "data has changed while it was being carried" in job.finish().expect(125).stderr
    holder.finish().expect()


@pytest.mark.parametrize("sweep", [[], ["--array", "1-3"]], ids=["job", "sweep"])
def test_a_full_disk_fails_the_launch_with_the_hosts_name(site: Site, sweep: list[str]) -> None:
    hosts = site.hosts(2)
    mount_on(hosts, "n2", hosts.state_dir("n2") / "jobs", "2m")
    Path("large").write_bytes(bytes(8 << 20))
    job = hosts.run(*sweep, *EVERYWHERE, "--preload-files", "large", "true").expect(125)
    assert "n2: cannot store the preloaded file large: No space left on device" in job.stderr


def test_files_pass_through_an_inner_node(site: Site) -> None:
    cluster = site.cluster(35, topology="core:1 pu:1")
    Path("data").write_bytes(data := os.urandom(3 << 20))
    job = cluster.run("--preload-files", "data", "md5sum", "data").expect()
    assert job.lines == 35 * [f"{hashlib.md5(data).hexdigest()}  data"]


def test_they_go_with_a_killed_rankrun(launcher: Launcher, gate: Gate, site: Site) -> None:
    Path("data").touch()
    job = launcher.start("--array", 1, "--preload-files", "data", "sh", "-c", f"pwd; exec {gate}")
    job.wait_for_stdout("\n")
    assert Path(job.stdout.strip(), "data").exists()
    job.signal(signal.SIGKILL)
    job.finish()
    site.wait_until_clean()
    assert not Path(job.stdout.strip()).exists()


def test_what_cannot_be_carried_is_refused(standalone: Launcher) -> None:
    Path("passwd").touch()
    os.mkfifo("pipe")
    Path("loop").mkdir()
    os.symlink(".", "loop/self")
    # No link leads back, but there are 2 ** 19 ways through them. The kernel follows 40 links in a
    # path, and counts each twice if a mount elsewhere makes it walk the path again.
    for level in range(20):
        Path(f"web{level}").mkdir()
        for name in "ab" if level < 19 else "":
            os.symlink(f"../web{level + 1}", f"web{level}/{name}")
    for files, message in [("absent", "cannot preload absent"), ("pipe", "not a regular file"),
                           ("loop", "a folder that it is in"), ("web0", "at most 100000 files"),
                           ("passwd,/etc/passwd", "would both be preloaded as passwd")]:
        assert message in standalone.run("--preload-files", files, "true").expect(125).stderr
    assert "no program absent" in standalone.run("--preload-binary", "absent").expect(125).stderr
