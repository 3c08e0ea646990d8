"""Waiting for a condition, with a limit that only a fault reaches."""

import time
from collections.abc import Callable

LIMIT = 60.0


def wait_until(condition: Callable[[], object], what: str | Callable[[], str],
               limit: float = LIMIT) -> None:
    """`what` completes "waited for ..."."""
    deadline = time.monotonic() + limit
    pause = 0.002
    while True:
        late = time.monotonic() > deadline
        if condition():
            return
        if late:
            raise AssertionError(f"waited {limit} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
