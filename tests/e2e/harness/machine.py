"""What the tests need of this machine, and how they keep apart from its other users."""

import ctypes
import functools
import os
import signal
import subprocess
from pathlib import Path

import pytest

CLONE_NEWNS = 0x0002_0000
CLONE_NEWNET = 0x4000_0000
PR_SET_CHILD_SUBREAPER = 36

# A new sysfs lists only our links, which MPI libraries read, but it would hide the cgroups.
FURNISH_NAMESPACES = """
mount --make-rprivate /
ip link set lo up
mount --rbind /sys/fs/cgroup /dev/shm
mount -t sysfs sysfs /sys
mount --move /dev/shm /sys/fs/cgroup
mount -t tmpfs tmpfs /dev/shm
"""


@functools.cache
def has_root() -> bool:
    """In many containers, root may not make namespaces."""
    probe = ["unshare", "--net", "--mount", "mount", "-t", "sysfs", "sysfs", "/sys"]
    return os.geteuid() == 0 and subprocess.run(probe, capture_output=True).returncode == 0


def need_root(reason: str) -> None:
    if has_root():
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"needs root, {reason}")
    pytest.skip(f"needs root, {reason}")


def isolate() -> None:
    """Claims on cores belong to a network namespace, so in ours only our own jobs hold any."""
    # A shell's background commands ignore these, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGQUIT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    if has_root():
        if libc.unshare(CLONE_NEWNET | CLONE_NEWNS) != 0:
            raise OSError(ctypes.get_errno(), "cannot make namespaces")
        subprocess.run(["sh", "-ec", FURNISH_NAMESPACES], check=True)


def shared_memory_files() -> set[Path]:
    """Without a /dev/shm of our own, only the runtime's can be told from other programs'."""
    return set(Path("/dev/shm").glob("*" if has_root() else "rankd-*"))


def synthetic_topology(path: Path, description: str) -> Path:
    """Writes the XML of a machine such as "package:2 core:4 pu:1"."""
    subprocess.run(["lstopo-no-graphics", "--force", "--input", description, "--of", "xml", path],
                   check=True)
    return path
