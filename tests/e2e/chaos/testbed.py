"""The cluster that the faults are done to."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

from harness import HostsCluster, Process, descendants, synthetic_topology, wait_until
from harness.cluster import CONTROLLER
from harness.launcher import Word
from harness.processes import kill_all
from harness.standby import StandbyCluster

HEAD = "head"


class Testbed(HostsCluster):
    """Each node has 32 synthetic cores, and each daemon has a disk of its own."""

    def __init__(self, folder: Path, size: int, silence_limit_s: int, disk_mib: int) -> None:
        self.silence_limit_s = silence_limit_s
        self._disk_mib = disk_mib
        machine = synthetic_topology(folder / "machine.xml", "package:1 [numa] core:32 pu:1")
        super().__init__(folder, size, f"silence_limit_seconds = {silence_limit_s}",
                         f'topology = "{machine}"')

    def _configure(self, daemon: str, holder: str, stem: str, settings: str) -> None:
        # The hosts see only what is mounted before they are made.
        super()._configure(daemon, holder, stem, settings)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={self._disk_mib}m,mode=755", "tmpfs",
                        self.state_dir(daemon)], check=True)

    def unmount_disks(self) -> None:
        subprocess.run(["umount", "--lazy", *map(self.state_dir, self.daemons)], check=True)

    def keep_disk_full(self, daemon: str, seconds: float) -> None:
        """Also takes the room that is freed meanwhile."""
        filler = self.state_dir(daemon) / "filler"
        end = time.monotonic() + seconds
        with filler.open("wb") as file:
            while time.monotonic() < end:
                disk = os.statvfs(filler)
                with contextlib.suppress(OSError):
                    os.posix_fallocate(file.fileno(), filler.stat().st_size,
                                       disk.f_bavail * disk.f_frsize)
                time.sleep(0.02)
        filler.unlink()
        if daemon in self.node_names:
            # It has drained itself if it was offered a job while it had none.
            wait_until(lambda: self.ctl("resume", daemon).code == 0, f"{daemon} to be resumed")

    def restart_daemon(self, daemon: str) -> None:
        """Waits until it serves, but not for it to find the other daemons."""
        def serves() -> bool:
            with socket.socket(socket.AF_UNIX) as caller:
                path = self.socket if daemon == HEAD else self.dir / daemon / "rankd.sock"
                return caller.connect_ex(str(path)) == 0

        self.start_daemon(daemon)
        if daemon != CONTROLLER:
            wait_until(serves, f"{daemon} to start")

    def kill_host(self, node: str) -> None:
        """Kills its rankd, and then its shepherds and ranks."""
        def network_of(pid: int) -> str | None:
            with contextlib.suppress(OSError):
                return os.readlink(f"/proc/{pid}/ns/net")
            return None

        def emptied() -> bool:
            left = [process for process in descendants() if process.pid not in self._rig_pids
                    and network_of(process.pid) == network]
            kill_all(left)
            return not left

        network = network_of(self.pid(node))
        assert network, f"the rankd of {node} has ended by itself"
        self.kill(node)
        wait_until(emptied, f"the processes of {node} to end")

    def busy_shepherds(self) -> list[tuple[str, Process]]:
        """Each with its node."""
        return [(node, process) for process in descendants()
                if process.name == "rankd-shepherd" and process.argv[1:2] == ("serve",)
                and not self._is_spare(process) for node in self.node_names
                if self.state_dir(node) in Path(process.argv[2]).parents]

    def works(self, daemon: str) -> bool:
        """Whether a request gets through it, or for a node, a job and its output."""
        command: list[Word] = ["rankctl", "nodes"] if daemon in (CONTROLLER, HEAD) else [
            "rankrun", "-n", 1, "--host", daemon, "--if-busy", "share", "echo"]
        probe = self.spawn(*command).process
        try:
            return probe.wait(10) == 0
        except subprocess.TimeoutExpired:
            probe.kill()
            probe.wait()
            return False

    def leftovers(self) -> list[str]:
        found = super().leftovers()
        found += [f"job {job['job']}, which is {job['state']}" for job in self.jobs("--active")]
        return found + [f"{path.name} in /dev/shm of {node}" for node in self.node_names
                        for path in Path(f"/proc/{self.pid(node)}/root/dev/shm").iterdir()]


class StandbyTestbed(Testbed, StandbyCluster):
    """The same with two controllers and PostgreSQL."""

    def runs_a_new_job(self) -> bool:
        done = self.run("-n", 1, "--if-busy", "share", "--timeout", 3, "--grace", 0, "echo",
                        "served", report=False)
        return done.code == 0 and done.stdout == "served\n"


def reap_orphans() -> None:
    """Shepherds and ranks become our children when their parents are killed."""
    for children in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for pid in children.read_text().split():
                if Path(f"/proc/{pid}/comm").read_text().startswith(("rankd-shepherd", "rank.")):
                    os.waitpid(int(pid), os.WNOHANG)
