"""Calls to whichever controller serves, tried again while none does."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import grpc
from rankd.v1 import controller_pb2_grpc, requests_pb2

RETRY_PAUSE_S = 0.1
# With gRPC's timeout for the answer, this notices a dead controller within a minute.
KEEPALIVE_MS = 30_000
# Where there is another to turn to, a controller gets this long to answer a ping or a handshake.
BRIEF_MS = 2000


class ApiError(Exception):
    """What every failed call raises. Its text is a sentence for people."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Connection:
    """Any number of threads may use it at once."""

    def __init__(self, addresses: Sequence[str], credentials: grpc.ChannelCredentials,
                 patience: float) -> None:
        options = {
            # Only a controller's certificate has this name.
            "grpc.ssl_target_name_override": "rankctld",
            "grpc.max_receive_message_length": -1,
            "grpc.enable_http_proxy": 0,
            "grpc.max_reconnect_backoff_ms": 1000,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.keepalive_time_ms": KEEPALIVE_MS,
        }
        if len(addresses) > 1:
            options |= dict.fromkeys(["grpc.keepalive_time_ms", "grpc.keepalive_timeout_ms",
                                      "grpc.http2.ping_timeout_ms",
                                      "grpc.min_reconnect_backoff_ms"], BRIEF_MS)
        self._channels = [grpc.secure_channel(address, credentials, list(options.items()))
                          for address in addresses]
        make_stub: Any = controller_pb2_grpc.ControllerStub
        self._stubs = [make_stub(channel) for channel in self._channels]
        self._current = 0
        self._patience = patience

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def ask(self, method: str, request: Any, *, once: bool = False) -> Any:
        # The one try must not go to a standby.
        if once and len(self._stubs) > 1:
            self._find_controller()
        deadline = time.monotonic() + self._patience
        while True:
            index = self._current
            try:
                call = getattr(self._stubs[index], method)
                return call(request, timeout=deadline - time.monotonic())
            except grpc.RpcError as error:
                is_away = error.code() == grpc.StatusCode.UNAVAILABLE
                if is_away:
                    self._current = (index + 1) % len(self._stubs)
                if once or not is_away or time.monotonic() + 2 * RETRY_PAUSE_S >= deadline:
                    raise ApiError(error.code(), error.details()) from None
            time.sleep(RETRY_PAUSE_S)

    def watch(self, method: str, request: Any,
              move_on: Callable[[Any], None]) -> Generator[Any, None, None]:
        """`move_on` changes the request after each message, so that another attempt resumes."""
        while True:
            # A watch has no deadline, so each attempt follows a question that does have one.
            self._find_controller()
            stream = getattr(self._stubs[self._current], method)(request)
            try:
                for message in stream:
                    move_on(message)
                    yield message
                return
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise ApiError(error.code(), error.details()) from None
            finally:
                stream.cancel()
            time.sleep(RETRY_PAUSE_S)

    def _find_controller(self) -> None:
        self.ask("ListAllocations", requests_pb2.ListAllocationsRequest(page_size=1))
