"""Gathers what the sanitizers report, where the programs under test were built with one."""

import os
from pathlib import Path

from .build import BUILD

ADDRESS = "AddressSanitizer"
THREAD = "ThreadSanitizer"


def _find_sanitizer() -> str | None:
    cache = BUILD / "CMakeCache.txt"
    settings = cache.read_text().splitlines() if cache.exists() else []
    if "RANKD_SANITIZE:BOOL=ON" in settings:
        return ADDRESS
    return THREAD if "RANKD_SANITIZE_THREADS:BOOL=ON" in settings else None


SANITIZER = _find_sanitizer()


class SanitizerReports:
    """Each process started from now on writes its reports to a file here, since its stderr may go
    nowhere. A program that has no sanitizer, such as a rank, ignores the variables that say so."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken: dict[Path, int] = {}
        # A shepherd writes as its job's user.
        folder.chmod(0o1777)
        options = f"log_path={folder}/report:log_exe_name=1:halt_on_error=0"
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS") if SANITIZER else ():
            os.environ[name] = f"{os.environ.get(name, '')}:{options}"

    def check(self) -> None:
        """Fails with whatever has been reported since the last call."""
        news = []
        for path in sorted(self._folder.iterdir()):
            text = path.read_text(errors="replace")
            if unseen := text[self._taken.get(path, 0):]:
                news.append(f"{path.name}:\n{unseen}")
            self._taken[path] = len(text)
        if news:
            raise AssertionError("\n".join(["a sanitizer has reported:", *news]))
