"""A shell with job control, on a terminal that the test reads and types on."""

import contextlib
import os

from .launcher import Finished, Launcher
from .waiting import wait_until


class Terminal:
    def __init__(self, launcher: Launcher, script: str) -> None:
        self._ours, theirs = os.openpty()
        os.set_blocking(self._ours, False)
        self._screen = b""
        self._shell = launcher.spawn("setsid", "--ctty", "bash", "-m", "-c", script, stdin=theirs,
                                     stdout=theirs, stderr=theirs, start_new_session=False)
        os.close(theirs)

    @property
    def screen(self) -> str:
        with contextlib.suppress(OSError):
            while data := os.read(self._ours, 1 << 16):
                self._screen += data
        return self._screen.decode(errors="replace")

    def wait_for(self, text: str, count: int = 1) -> None:
        wait_until(lambda: self.screen.count(text) >= count, lambda: f"{text!r} in {self.screen!r}")

    def type(self, keys: str) -> None:
        os.write(self._ours, keys.encode())

    def finish(self) -> Finished:
        finished = self._shell.finish()
        os.close(self._ours)
        return finished
