"""Test hosts on which no daemon of ours runs until rankrun or rankctl starts one."""

import os
import subprocess
from pathlib import Path

from .build import SOURCE
from .launcher import Launcher, Word
from .machine import need_root
from .processes import Process, descendants, kill_all
from .waiting import wait_until

RIGS = SOURCE / "tests/rigs"


class BareHosts(Launcher):
    """A shell on "head" of tests/rigs/hosts. Leaving its `with` block fails if a job has left
    anything on a host."""

    def __init__(self, folder: Path, size: int) -> None:
        need_root("to make hosts in network namespaces")
        super().__init__(folder)
        self.names = [f"n{number}" for number in range(1, size + 1)]
        self.env["PATH"] = f"{RIGS}:{self.env['PATH']}"
        self._others = {process.pid for process in descendants()}
        self._holder = 0
        rig = self.spawn(RIGS / "hosts", "--keep-pids", size, "sh", "-c", "echo ready; exec cat",
                         stdin=subprocess.PIPE)
        rig.wait_for_stdout("ready")
        self._rig, self._holder = rig, rig.pid
        self._services = {process.pid for process in descendants()}

    def start_service(self, *argv: Word) -> None:
        """Runs a command whose daemons may stay."""
        self.spawn(*argv).finish().expect()
        self._services = {process.pid for process in descendants()}

    def _entry(self) -> list[Word]:
        if not self._holder:
            return []
        return ["nsenter", "--target", self._holder, "--net", "--uts", "--ipc", "--mount",
                f"--wdns={os.getcwd()}"]

    def processes(self) -> list[Process]:
        """All but the rig's and the services'."""
        return [process for process in descendants() if process.pid not in self._services]

    def find(self, host: str, *words: str) -> Process:
        """The one process on that host whose program and first arguments are these."""
        def is_wanted(process: Process) -> bool:
            return ((process.name, *process.argv[1:len(words)]) == words
                    and os.readlink(f"/proc/{process.pid}/ns/uts") == name_space)

        name_space = os.readlink(f"/proc/{self._holder_of(host)}/ns/uts")
        [found] = filter(is_wanted, self.processes())
        return found

    def _holder_of(self, host: str) -> int:
        if host == "head":
            return self._holder
        return int(Path(f"/proc/{self._holder}/root/run/rig/{host}.pid").read_text())

    def leftovers(self) -> list[str]:
        found = super().leftovers() + [str(process.argv) for process in self.processes()]
        return found + [f"{host}:/dev/shm/{name}" for host in ["head", *self.names]
                        for name in os.listdir(f"/proc/{self._holder_of(host)}/root/dev/shm")]

    def __enter__(self) -> "BareHosts":
        return self

    def __exit__(self, *error: object) -> None:
        def emptied() -> bool:
            kill_all(ours := [each for each in descendants() if each.pid not in self._others])
            return not ours

        try:
            wait_until(lambda: not self.leftovers(), lambda: f"the end of {self.leftovers()}", 20)
        finally:
            wait_until(emptied, "the hosts to end")
            self._rig.finish()
