"""Real cgroups for the jobs of a test's nodes, below the ones that the test is in."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from .machine import need_root
from .waiting import wait_until

MOUNT = Path("/sys/fs/cgroup")
HIERARCHIES = "cpuset", "memory", "pids", "devices"


def own_cgroup(controllers: str, pid: int | str = "self") -> str:
    """Where a process is in one hierarchy. That of version 2 has no controllers in its name."""
    rows = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    return next((row[2].strip("/") for row in rows if row[1] == controllers), "")


def _remove(cgroup: Path) -> None:
    def emptied() -> bool:
        # After a failed test, a daemon may still be making and removing cgroups.
        with contextlib.suppress(OSError):
            for child in filter(Path.is_dir, cgroup.iterdir()):
                _remove(child)
            for pid in (cgroup / "cgroup.procs").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            cgroup.rmdir()
        return not cgroup.exists()

    wait_until(emptied, f"the end of {cgroup}")


@contextlib.contextmanager
def cgroup_v2() -> Iterator[Path]:
    need_root("to make cgroups")
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    roots = [row[1] for row in mounts if row[2] == "cgroup2" and os.access(row[1], os.W_OK)]
    if not roots:
        pytest.skip("needs a cgroup v2 file system that root may write to")
    made = Path(roots[-1], own_cgroup(""), f"rankd-test-{os.getpid()}")
    made.mkdir()
    yield made
    _remove(made)


@contextlib.contextmanager
def cgroup_v1(hierarchy: str) -> Iterator[Path]:
    """rankd makes folders of the same name in the other hierarchies, and this removes them too.

    The name begins with that of our own memory cgroup, so that the jobs stay within its limit.
    """
    need_root("to make cgroups")
    used = {hierarchy, *HIERARCHIES}
    if not all(os.access(MOUNT / each / "tasks", os.W_OK) for each in used):
        pytest.skip("needs cgroup v1 hierarchies that root may write to")
    name = Path(own_cgroup("memory"), f"rankd-test-{os.getpid()}")
    new_parents = [MOUNT / each / parent for each in used for parent in name.parents
                   if not (MOUNT / each / parent).exists()]
    (MOUNT / hierarchy / name).mkdir(parents=True)
    if hierarchy == "cpuset":
        for folder in reversed([name, *name.parents[:-1]]):
            for file in "cpuset.cpus", "cpuset.mems":
                if not (MOUNT / hierarchy / folder / file).read_text().strip():
                    inherited = (MOUNT / hierarchy / folder.parent / file).read_text()
                    (MOUNT / hierarchy / folder / file).write_text(inherited)
    yield MOUNT / hierarchy / name
    for each in used:
        _remove(MOUNT / each / name)
    for parent in new_parents:
        with contextlib.suppress(OSError):
            parent.rmdir()
