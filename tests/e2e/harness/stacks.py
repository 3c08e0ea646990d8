"""Programs that hang in a known place, and ways to look at their stacks."""

import json
import subprocess
from pathlib import Path

from .launcher import Finished, Json, Launcher, Running, Word
from .waiting import wait_until

COMPILERS = {".c": "gcc", ".cc": "g++", ".f90": "gfortran"}


def compile_program(name: str, source: str, *options: str, compiler: str = "") -> Path:
    path = Path(name).resolve()
    path.write_text(source)
    subprocess.run([compiler or COMPILERS[path.suffix], "-g", *options, "-o", path.stem, name],
                   check=True)
    return path.with_suffix("")


def ctl(launcher: Launcher, *args: Word, **options: object) -> Finished:
    return launcher.spawn(launcher.programs / "rankctl", *args, **options).finish()


def running_job(launcher: Launcher, run: Running) -> str:
    """The number of the one job that runs."""
    def find() -> list[str]:
        jobs = json.loads(ctl(launcher, "jobs", "--active", "--json").expect().out)["jobs"]
        return [job["job"] for job in jobs if job["state"] == "running"]

    wait_until(find, lambda: f"the job of {run!r}")
    [number] = find()
    return number


def sample(launcher: Launcher, job: str, *options: Word) -> Json:
    stacks: Json = json.loads(ctl(launcher, "stacks", job, "--json", *options).expect().out)
    return stacks


def calls(stack: Json) -> list[str]:
    return [frame.get("function", "?") for frame in stack["frames"]]


def innermost(stacks: Json) -> dict[str, str]:
    """The last call of each list of ranks."""
    return {stack["ranks"]: calls(stack)[-1] for stack in stacks["stacks"]}


def await_stacks(launcher: Launcher, job: str, wanted: dict[str, str]) -> None:
    """Until the ranks have come to the calls in which they hang."""
    wait_until(lambda: innermost(sample(launcher, job)) == wanted,
               lambda: f"{wanted} in {sample(launcher, job)}")


def end(run: Running) -> Finished:
    run.process.terminate()
    return run.finish().expect(143)
