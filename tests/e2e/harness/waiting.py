"""Waiting for a condition, with a limit that only a fault reaches."""

import time
from collections.abc import Callable
from typing import TypeVar

LIMIT = 60.0

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str | Callable[[], str],
               limit: float = LIMIT) -> T:
    """Gives the condition's first true value. `what` completes "waited for ..."."""
    deadline = time.monotonic() + limit
    pause = 0.002
    while True:
        late = time.monotonic() > deadline
        if value := condition():
            return value
        if late:
            raise AssertionError(f"waited {limit} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
