"""The users alice and bob, who exist only in the tests' own mount namespace."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .build import BUILD, mpi_program
from .cluster import Cluster
from .launcher import Finished, Running, Word
from .machine import need_root
from .site import Site

TEAM = 61000
UIDS = {"alice": 61001, "bob": 61002}


@dataclass(frozen=True)
class User:
    name: str
    cluster: Cluster
    programs: Path

    def start(self, *argv: Word, on: str = "", **options: Any) -> Running:
        """On the login node, or on the compute node given."""
        env = {"PATH": f"{self.programs}:/usr/bin", **options.pop("env", {})}
        prefix: list[Word] = ["/usr/bin/setpriv", "--reuid", self.name, "--regid", self.name,
                              "--init-groups"]
        if on:
            env["RANKD_SOCKET"] = str(self.cluster.dir / on / "rankd.sock")
            prefix[:0] = ["nsenter", "--target", self.cluster.pid(on), "--net"]
        return self.cluster.spawn(*argv, prefix=prefix, env=env, **options)

    def run(self, *argv: Word, **options: Any) -> Finished:
        return self.start(*argv, **options).finish()


@contextlib.contextmanager
def accounts(site: Site) -> Iterator[Path]:
    """Adds the accounts in our own mount namespace, and puts the programs where they can be run."""
    need_root("to act as other users")
    folder = site.folder()
    for path in BUILD / "bin/rankrun", BUILD / "bin/rankctl", mpi_program():
        shutil.copy(path, folder)
    added = {"passwd": [f"{name}:x:{uid}:{uid}::/:/bin/sh" for name, uid in UIDS.items()],
             "group": [f"team:x:{TEAM}:alice", *(f"{name}:x:{uid}:" for name, uid in UIDS.items())]}
    for name, lines in added.items():
        (folder / name).write_text(Path("/etc", name).read_text() + "\n".join(lines) + "\n")
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
    yield folder
    subprocess.run(["umount", "/etc/passwd", "/etc/group"], check=True)
