"""Runs MPI commands as futures."""

from __future__ import annotations

import concurrent.futures
import copy
import os
import pwd
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Union

from rankd.v1.job_pb2 import App, JobSpec
from rankd.v1.status_pb2 import STREAM_STDERR, JobResult

from .client import Client
from .connection import ApiError

Word = Union[str, bytes, int, float, "os.PathLike[str]"]


@dataclass(frozen=True)
class CompletedJob:
    """Each rank's lines are whole and in order. Those of different ranks are mixed."""

    job: int
    result: JobResult
    stdout: bytes
    stderr: bytes

    @property
    def exit_code(self) -> int:
        return int(self.result.exit_code)


class JobFailed(Exception):
    """A job has ended with another exit code than 0."""

    def __init__(self, completed: CompletedJob) -> None:
        super().__init__(completed)
        self.completed = completed

    def __str__(self) -> str:
        done = self.completed
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][-200:]
        why = done.result.message or (last_words and repr(last_words))
        return f"job {done.job} ended with exit code {done.exit_code}" + (why and f": {why}")


def _default_environment(client: Client, user: str) -> dict[bytes, bytes]:
    """This process's variables may hold its secrets, so only its own user's jobs get them."""
    try:
        account = pwd.getpwnam(user) if user else pwd.getpwuid(client.key_owner)
        uid, name, home = account.pw_uid, account.pw_name, account.pw_dir
    except (KeyError, ValueError):
        # The controller may know a user whom this host does not. Open MPI 5 needs some HOME.
        uid, name, home = -1 if user else client.key_owner, user, "/"
    if uid == os.geteuid():
        return dict(os.environb)
    plain = {b"PATH": "/usr/local/bin:/usr/bin:/bin", b"HOME": home, b"USER": name,
             b"LOGNAME": name}
    return {variable: os.fsencode(value) for variable, value in plain.items() if value}


class Executor(concurrent.futures.Executor):
    """An executor whose tasks are commands: submit("./solver", "input.dat", size=8).

    At most `max_jobs` are on the cluster at a time, running or waiting for cores, and the futures
    of the others can still be cancelled. Every job starts from `spec`, which may say anything that
    the API can. Where that has no directory, this process's is taken. Where it has no environment,
    a job of this process's own user gets this process's, and another user's gets only PATH, HOME,
    USER and LOGNAME. If a `with` block is left by an exception, its jobs are cancelled.
    """

    def __init__(self, client: Client, *, max_jobs: int = 32, size: int = 1, user: str = "",
                 allocation: int = 0, spec: JobSpec | None = None) -> None:
        self._client = client
        self._size = size
        self._user = user
        self._allocation = allocation
        self._spec = copy.deepcopy(spec) if spec else JobSpec()
        self._threads = concurrent.futures.ThreadPoolExecutor(max_jobs, "rankd")
        self._lock = threading.Lock()
        self._active: set[int] = set()
        self._is_aborted = False

    def submit(  # type: ignore[override]
            self, program: Word, /, *args: Word, size: int | None = None,
            env: Mapping[str, str] | None = None, timeout: float | None = None,
            check: bool = True) -> concurrent.futures.Future[CompletedJob]:
        """`env` adds variables, and `timeout` is in seconds from the launch. With `check`, an exit
        code other than 0 is the future's exception, JobFailed."""
        spec = copy.deepcopy(self._spec)
        words = [str(word) if isinstance(word, (int, float)) else word for word in (program, *args)]
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        app = App(argv=map(os.fsencode, words), environment=map(os.fsencode, variables))
        app.placement.size = self._size if size is None else size
        spec.apps.append(app)
        spec.directory = spec.directory or os.getcwdb()
        if not spec.environment:
            environment = _default_environment(self._client, self._user)
            spec.environment.extend(name + b"=" + value for name, value in environment.items())
        if timeout is not None:
            spec.ending.timeout_ms = max(1, round(timeout * 1000))
        return self._threads.submit(self._run, spec, check)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)

    def abort(self) -> None:
        """Cancels every future that has not begun and every job that has, and takes no more."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_aborted = True
            # The newest go first, so that none that waits starts on the cores of another.
            jobs = sorted(self._active, reverse=True)
        for job in jobs:
            self._client.cancel_job(job)

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, kind: object, *exception: object) -> Literal[False]:
        if kind is not None:
            self.abort()
        self.shutdown()
        return False

    def _run(self, spec: JobSpec, check: bool) -> CompletedJob:
        job = self._client.submit_job(spec, user=self._user, allocation=self._allocation)
        with self._lock:
            self._active.add(job)
            is_aborted = self._is_aborted
        try:
            if is_aborted:
                self._client.cancel_job(job)
            completed = self._collect(job)
        finally:
            with self._lock:
                self._active.remove(job)
        if check and completed.exit_code != 0:
            raise JobFailed(completed)
        return completed

    def _collect(self, job: int) -> CompletedJob:
        stdout, stderr = bytearray(), bytearray()
        unread = None
        try:
            for message in self._client.watch_output(job):
                for output in message.output:
                    (stderr if output.stream == STREAM_STDERR else stdout).extend(output.data)
        except ApiError as error:
            unread = error
        result = self._client.wait_for_job(job)
        # A job that has lost a node says so itself.
        if unread and result.exit_code == 0:
            raise unread
        return CompletedJob(job, result, bytes(stdout), bytes(stderr))
