"""--preload-binary and --preload-files, on hosts that do not have the user's folder."""

import hashlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Gate, HostsCluster, Launcher, Site, mpi_program, script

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


def test_a_sweep_carries_them_once(hosts: HostsCluster) -> None:
    script(Path("task"), 'echo $RANKD_HOST $(stat -c "%i %Y" data) $(cat data) $RANKD_FILES')
    Path("data").write_text("same")
    job = hosts.run("--array", "1-4", *EVERYWHERE, "--preload-binary", "--preload-files", "data",
                    "./task").expect()
    assert len(job.lines) == 8 and len(set(job.lines)) == 2 and job.stdout.count(" same ") == 8
    assert not any(Path(line.split()[-1]).exists() for line in job.lines)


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
    for files, message in [("absent", "cannot preload absent"), ("pipe", "not a regular file"),
                           ("passwd,/etc/passwd", "would both be preloaded as passwd")]:
        assert message in standalone.run("--preload-files", files, "true").expect(125).stderr
    assert "no program absent" in standalone.run("--preload-binary", "absent").expect(125).stderr
