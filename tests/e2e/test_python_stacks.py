"""The stacks of Python ranks. scripts/test-pythons adds other releases of CPython, and py-spy."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from harness import Json, Launcher, Running, wait_until

PYTHONS = [sys.executable, *os.environ.get("RANKD_PYTHONS", "").split()]

SOLVER = """from mpi4py import MPI
world = MPI.COMM_WORLD
def exchange_halo():
    world.Recv(bytearray(1), source=1)
def reduce_energy():
    world.Recv(bytearray(1), source=0)
(reduce_energy if world.rank else exchange_halo)()
"""

# Long bodies and far jumps need the line tables' long forms.
WORKERS = """import os, sys, threading
def rest():
    os.read(os.pipe()[0], 1)
class Grid:
    def __init__(self):
""" + "        self.x = [1, 2, 3, self]\n" * 200 + "\n" * 300 + """\
        for _ in (größe() for _ in [1]):
            pass
def größe():
    \U00020000()
def \U00020000():
    list(map(
        lambda _:

        rest(), [1]))
def load():
    rest()
if os.fork() == 0:
    load()
threading.Thread(target=rest, daemon=True).start()
Grid()
"""


def python_calls(stack: Json) -> list[tuple[str, int]]:
    return [(frame["function"], frame["line"]) for frame in stack["frames"]
            if frame.get("file", "").endswith("w\xf6rkers.py")]


def stacks_of(shell: Launcher, job: Running, *options: str) -> list[Json]:
    done = shell.spawn("rankctl", "stacks", job.pid, "--json", *options).finish()
    return list(json.loads(done.stdout)["stacks"]) if done.code == 0 else []


def test_mpi4py_ranks_show_their_own_functions(standalone: Launcher) -> None:
    Path("solver.py").write_text(SOLVER)
    job = standalone.start("-n", 2, "--oversubscribe", sys.executable, "solver.py")
    wanted = ("<module> (solver.py:7)\n  exchange_halo (solver.py:4)\n    MPI_Recv rank 0\n"
              "  reduce_energy (solver.py:6)\n    MPI_Recv rank 1\n")

    def shown() -> str:
        text = standalone.spawn("rankctl", "stacks", job.pid).finish().stdout
        return re.sub(r" +(rank \d) on .*", r" \1", text)

    wait_until(lambda: shown() == wanted, shown)
    job.process.terminate()
    job.finish()


def test_a_rank_that_has_left_early_is_named(standalone: Launcher) -> None:
    Path("solver.py").write_text(SOLVER.replace("world.Recv(bytearray(1), source=0)", "1 / 0"))
    job = standalone.start("-n", 2, "--oversubscribe", sys.executable, "solver.py")

    def shown() -> str:
        return standalone.spawn("rankctl", "stacks", job.pid).finish().stdout

    wait_until(lambda: "rank 1 waits in MPI_Finalize, and rank 0 does not" in shown(), shown)
    job.process.terminate()
    job.finish()


def test_a_time_limit_shows_and_reports_python_frames(standalone: Launcher) -> None:
    Path("nap.py").write_text("import time\ndef nap():\n    print()\n    time.sleep(600)\nnap()\n")
    job = standalone.run("-n", 1, "--timeout-idle", 3, sys.executable, "nap.py").expect(124)
    assert "<module> (nap.py:5)\n  nap (nap.py:4)" in job.stderr
    assert [frame["function"] for frame in job.report["stacks"][0]["frames"][:2]] == ["<module>",
                                                                                      "nap"]


@pytest.mark.parametrize("wrapper", [(), ("unshare", "--map-root-user", "--pid", "--fork")],
                         ids=["plain", "container"])
@pytest.mark.parametrize("python", PYTHONS)
def test_threads_and_children_have_the_right_lines(standalone: Launcher, python: str,
                                                   wrapper: tuple[str, ...]) -> None:
    Path("w\xf6rkers.py").write_text(WORKERS, encoding="utf-8")
    job = standalone.start("-n", 1, "--grace", 0, *wrapper, python, "w\xf6rkers.py",
                           env={"LC_ALL": "C.UTF-8"})
    main = [("<module>", 520), ("__init__", 506), ("<genexpr>", 506), ("größe", 509),
            ("\U00020000", 511), ("<lambda>", 514), ("rest", 3)]
    wanted = sorted([main, [("rest", 3)], [("<module>", 518), ("load", 516), ("rest", 3)]])

    def seen() -> list[list[tuple[str, int]]]:
        return sorted(map(python_calls, stacks_of(standalone, job, "--threads")))

    wait_until(lambda: seen() == wanted, lambda: f"{wanted}, and not {seen()}")
    assert sum(stack.get("thread", "").startswith("child ")
               for stack in stacks_of(standalone, job, "--threads")) == 1
    if "RANKD_PY_SPY" in os.environ and not wrapper:
        pid = json.loads(standalone.spawn("rankctl", "show", job.pid, "--json").finish().stdout)[
            "ranks"][0]["pid"]
        dump = standalone.spawn(os.environ["RANKD_PY_SPY"], "dump", "--json", "--pid", pid).finish()
        theirs = [[(frame["name"], frame["line"]) for frame in reversed(thread["frames"])]
                  for thread in json.loads(dump.expect().stdout)]
        assert main in theirs
    job.process.terminate()
    job.finish()


def test_an_unknown_release_gives_the_native_stack_and_the_reason(standalone: Launcher) -> None:
    Path("later.c").write_text("""#include <unistd.h>
        char _PyRuntime[4096]; const unsigned long Py_Version = 0x036300f0;
        int main(void) { for (;;) pause(); }""")
    standalone.spawn("cc", "later.c", "-o", "python3").finish().expect()
    job = standalone.start("-n", 1, "./python3")

    def functions() -> list[str]:
        return [frame.get("function") for stack in stacks_of(standalone, job)
                for frame in stack["frames"][:2]]

    wanted = ["(no Python frames: rankd does not know CPython 3.99)", "main"]
    wait_until(lambda: functions() == wanted, lambda: f"{wanted}, and not {functions()}")
    job.process.terminate()
    job.finish()
