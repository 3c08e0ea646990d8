"""A client of the rankd controller's API. The messages are in rankd.v1."""

from .client import Client
from .connection import ApiError
from .executor import CompletedJob, Executor, JobFailed

__all__ = ["ApiError", "Client", "CompletedJob", "Executor", "JobFailed"]
