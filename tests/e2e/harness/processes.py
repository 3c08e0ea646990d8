"""The processes that the tests started. We are their subreaper, so none can leave our tree."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    name: str
    state: str
    argv: tuple[str, ...]

    def status(self, field: str) -> str:
        """A field of /proc/PID/status, such as Cpus_allowed_list."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(line.split(":")[1].strip() for line in lines if line.startswith(field + ":"))

    def blocks(self, signal_number: int) -> bool:
        return bool(int(self.status("SigBlk"), 16) >> (signal_number - 1) & 1)


def read_process(pid: int) -> Process | None:
    """None once it has ended, even if nobody has reaped it yet."""
    try:
        head, _, tail = os.fsdecode(Path(f"/proc/{pid}/stat").read_bytes()).rpartition(")")
        state, parent = tail.split()[:2]
        # The first thread is a zombie while the others still hold the files.
        if state in "ZX" and len(os.listdir(f"/proc/{pid}/task")) <= 1:
            return None
        argv = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return Process(pid, int(parent), head.partition("(")[2], state, tuple(argv))


def is_alive(pid: int) -> bool:
    return read_process(pid) is not None


def descendants(ancestor: int | None = None) -> list[Process]:
    """Of that process, or of this one."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            parent = int(stat.read(512).rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = children.pop(ancestor or os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return [process for process in map(read_process, found) if process]


def kill_all(processes: list[Process]) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
