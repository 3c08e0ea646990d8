"""Runs a job through an imitated launcher's folder, and through the real launcher."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence

import pytest

from .build import BUILD
from .launcher import Finished, Launcher, Word
from .processes import descendants, kill_all

REAL = {"openmpi": ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"),
        "mpich": ("mpiexec.mpich",)}
RANK = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"


def on_path(shell: Launcher, kind: str) -> dict[str, str]:
    return {"PATH": f"{BUILD / 'drop-in' / kind}:{shell.env['PATH']}"}


def through(shell: Launcher, kind: str, *args: Word, **env: str) -> Finished:
    return shell.spawn("mpiexec", *args, env=on_path(shell, kind) | env).finish()


def confirm_with_real_launcher(shell: Launcher, kind: str, args: Sequence[Word],
                               observe: Callable[[Finished], object], ours: object,
                               **env: str) -> None:
    """Checks that the real launcher gives `ours` too. Call it after all checks of rankrun.

    With very short ranks, Open MPI's launcher sometimes hangs, and Hydra sometimes crashes or loses
    output. So one agreeing run is enough, and only the same clean disagreement in every run is a
    failure. Otherwise the comparison is skipped.
    """
    seen = []
    for _ in range(4):
        before = {process.pid for process in descendants()}
        with tempfile.TemporaryDirectory() as own:
            # Its input stays open: Hydra may die of SIGPIPE if it passes the end on too late.
            job = shell.spawn("timeout", "--kill-after", 1, 10, *REAL[kind], *args,
                              env=env | {"TMPDIR": own}, stdin=subprocess.PIPE)
            with job.process:
                done = job.finish()
            # Hydra sometimes leaves a rank that was just starting.
            kill_all([process for process in descendants() if process.pid not in before])
        theirs = observe(done)
        if theirs == ours:
            return
        has_broken = not 0 <= done.code < 124 or "assert (" in done.stderr
        seen.append(None if has_broken else theirs)
    if None in seen or seen.count(seen[0]) != len(seen):
        pytest.skip(f"{REAL[kind][0]} gives no steady answer to compare with: {done!r}")
    assert seen[0] == ours
