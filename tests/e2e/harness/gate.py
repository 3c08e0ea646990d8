"""Holds ranks at a known point until the test lets them go on."""

import fcntl
import os
from pathlib import Path

from .waiting import wait_until


class Gate:
    """`program [COMMAND...]` waits for open(), and then becomes COMMAND or exits with 0.

    Use it as a rank's program, as its wrapper, or in a shell command as f"{gate}; echo done".
    """

    def __init__(self, folder: Path) -> None:
        self._arrivals = folder / "arrivals"
        self.program = folder / "gate"
        self._lock = (folder / "lock").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._arrivals.touch()
        self.program.write_text(f"""#!/bin/sh
echo "$RANKD_RANK $$" >>{self._arrivals}
[ $# -gt 0 ] || set -- true
exec flock --shared --no-fork {self._lock.name} "$@"
""")
        # Other users' ranks come here too.
        for path, mode in (folder, 0o755), (self.program, 0o755), (self._arrivals, 0o666):
            os.chmod(path, mode)

    def __fspath__(self) -> str:
        return str(self.program)

    __str__ = __fspath__

    def arrivals(self) -> list[tuple[int, int]]:
        """The rank and the pid of each process that has come, in the order of their coming."""
        words = [line.split() for line in self._arrivals.read_text().splitlines()]
        return [(int(rank), int(pid)) for rank, pid in words]

    def wait_for(self, count: int) -> dict[int, int]:
        """Waits until that many have come, and gives their pids by rank."""
        wait_until(lambda: len(self.arrivals()) >= count,
                   lambda: f"{count} ranks at the gate; there are {self.arrivals()}")
        return dict(self.arrivals())

    def open(self) -> None:
        self._lock.close()
