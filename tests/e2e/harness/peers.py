"""Other launchers, for tests that need one to run and do not test that launcher."""

from pathlib import Path

from .launcher import script

OPEN_MPIS_LAUNCHER = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none"
HYDRA = "mpiexec.mpich"


def steady(launcher: str) -> Path:
    """A script that runs `launcher` with its arguments, and prints a good attempt's output.

    With very short ranks, Open MPI's launcher sometimes hangs, and Hydra sometimes crashes or loses
    the output. So the script makes up to five attempts. The launcher's input stays open, since
    Hydra may die of SIGPIPE if it passes the end of its input on too late.
    """
    return script(Path.cwd() / "steady-launcher", f"""
        mkfifo peer-input && exec <>peer-input
        for attempt in 1 2 3 4 5; do
            timeout --kill-after 1 20 {launcher} "$@" >peer-output && [ -s peer-output ] &&
                exec cat peer-output
        done
        exit 1""")
