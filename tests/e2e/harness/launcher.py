"""Runs rankrun and other commands, always with a time limit."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .build import product
from .waiting import LIMIT, wait_until

Json = dict[str, Any]
Word = str | bytes | int | float | os.PathLike[str]
Stream = int | IO[bytes] | None

# These would make the tests depend on the job or the shell that runs them.
FOREIGN_PREFIXES = ("RANKD_", "RANKRUN_", "OMPI_", "OMP_", "PMI", "I_MPI_", "MPIEXEC_", "SLURM_",
                    "LSB_", "PBS_", "PE_", "CUDA_", "ROCR_", "ZE_", "HYDRA_", "PALS_", "PRTE_",
                    "FLUX_")
# Open MPI otherwise spends most of its start in probing for fast networks.
MPI_SETTINGS = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp",
                "OMPI_MCA_mpi_yield_when_idle": "1"}


def ids(text: str) -> set[int]:
    """The members of a list such as "0-1,32"."""
    ranges = [part.split("-") for part in text.split(",") if part]
    return {number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)}


def script(path: Path, text: str) -> Path:
    """Writes a shell script that can be run."""
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@dataclass(frozen=True)
class Finished:
    code: int
    out: bytes
    stderr: str
    seconds: float
    report_file: Path

    def __repr__(self) -> str:
        return f"<exit {self.code}, stdout {self.out[-300:]!r}, stderr {self.stderr[-1000:]!r}>"

    @property
    def stdout(self) -> str:
        return self.out.decode(errors="replace")

    @property
    def lines(self) -> list[str]:
        """Sorted, since ranks write in any order."""
        return sorted(self.stdout.splitlines())

    @property
    def report(self) -> Json:
        report: Json = json.loads(self.report_file.read_text())
        return report

    def column(self, field: str) -> list[Any]:
        """That field of each rank in the report."""
        return [rank.get(field) for rank in self.report["ranks"]]

    def expect(self, code: int = 0) -> "Finished":
        assert self.code == code, f"wanted exit code {code}: {self!r}"
        return self


class Running:
    """A command in the background. Its output goes to files, unless the test gave streams."""

    def __init__(self, argv: Sequence[Word], folder: Path, stdin: Stream, stdout: Stream,
                 stderr: Stream, **options: Any) -> None:
        self._folder = folder
        self._started = time.monotonic()
        words = [word if isinstance(word, bytes) else os.fsencode(str(word)) for word in argv]
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            self.process = subprocess.Popen(
                words, stdin=stdin, stdout=out if stdout is None else stdout,
                stderr=err if stderr is None else stderr, **options)
        self.pid = self.process.pid

    def __repr__(self) -> str:
        return f"<{self.process.args!r}, stdout {self.stdout[-300:]!r}, stderr {self.stderr!r}>"

    @property
    def stdout(self) -> str:
        return (self._folder / "out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._folder / "err").read_text(errors="replace")

    def is_running(self) -> bool:
        return self.process.poll() is None

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def wait_for_stdout(self, text: str, count: int = 1, limit: float = LIMIT) -> None:
        self._wait_for("out", text, count, limit)

    def wait_for_stderr(self, text: str, count: int = 1, limit: float = LIMIT) -> None:
        self._wait_for("err", text, count, limit)

    def _wait_for(self, name: str, text: str, count: int, limit: float) -> None:
        def appeared() -> bool:
            return (self._folder / name).read_bytes().count(text.encode()) >= count

        wait_until(lambda: appeared() or not self.is_running(),
                   lambda: f"{text!r} from {self!r}", limit)
        assert appeared(), f"ended without {text!r}: {self!r}"

    def finish(self, limit: float = LIMIT) -> Finished:
        wait_until(lambda: not self.is_running(), lambda: f"the end of {self!r}", limit)
        return Finished(self.process.returncode, (self._folder / "out").read_bytes(), self.stderr,
                        time.monotonic() - self._started, self._folder / "report.json")


class Launcher:
    """A user's shell. On its own it runs jobs standalone; a cluster is one with a socket."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.programs = product("rankrun").parent
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.temporary.chmod(0o1777)
        self.env = {name: value for name, value in os.environ.items()
                    if not name.startswith(FOREIGN_PREFIXES)}
        self.env |= MPI_SETTINGS | {"TMPDIR": str(self.temporary)}
        self.env["PATH"] = f"{self.programs}:{self.env['PATH']}"

    def start(self, *args: Word, report: bool = True, **options: Any) -> Running:
        """Starts rankrun, with a --report unless told otherwise. The options are spawn()'s."""
        folder = self._command_folder()
        own: list[Word] = ["--report", folder / "report.json"] if report else []
        return self._spawn(folder, [self.programs / "rankrun", *own, *args], **options)

    def run(self, *args: Word, limit: float = LIMIT, **options: Any) -> Finished:
        return self.start(*args, **options).finish(limit)

    def spawn(self, *argv: Word, **options: Any) -> Running:
        """Starts any command. `env` adds variables, `prefix` is a command such as taskset to run it
        under, `input` is all of its stdin, and the other options are those of subprocess.Popen."""
        return self._spawn(self._command_folder(), argv, **options)

    def shell(self, script: str, limit: float = LIMIT, **options: Any) -> Finished:
        return self.spawn("bash", "-c", script, **options).finish(limit)

    def server_version(self) -> list[int]:
        """That of the OpenPMIx that the shepherds load."""
        version = self.run("-n", 1, "printenv", "PMIX_VERSION").expect().stdout
        return [int(number) for number in re.findall(r"\d+", version)[:3]]

    def _entry(self) -> list[Word]:
        """What takes a command to the host of this shell."""
        return []

    def _command_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="command-", dir=self.folder))
        folder.chmod(0o777)
        return folder

    def _spawn(self, folder: Path, argv: Sequence[Word], env: Mapping[str, str] | None = None,
               prefix: Sequence[Word] = (), input: bytes | None = None, stdin: Stream = None,
               stdout: Stream = None, stderr: Stream = None, **options: Any) -> Running:
        (folder / "in").write_bytes(input or b"")
        options.setdefault("start_new_session", True)
        with open(os.devnull if input is None else folder / "in", "rb") as given:
            return Running([*self._entry(), *prefix, *argv], folder,
                           given if stdin is None else stdin, stdout, stderr,
                           env=self.env | dict(env or {}), **options)

    def leftovers(self) -> list[str]:
        """Whatever, other than processes, a job still holds here."""
        return [str(path) for path in self.temporary.iterdir()]
