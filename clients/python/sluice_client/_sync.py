"""The client for code that blocks."""

import os
import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

from ._calls import (
    RETRY_GAP,
    BaseClient,
    Call,
    Claim,
    Decision,
    Json,
    SluiceError,
    parse,
)

_Selector: type[selectors.BaseSelector] = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Client(BaseClient):
    """Calls the decision service. Threads can share one. The timeout is in seconds."""

    def __init__(self, url: str, token: str | None = None, timeout: float = 0.25, refuse_when_down: bool = False) -> None:
        super().__init__(url, token, timeout, refuse_when_down)
        self._idle: list[HTTPConnection] = []
        self._retrying = threading.Lock()
        self._pid = os.getpid()

    def take(self, *claims: Claim, ttl: str | None = None) -> Decision:
        """Spends the cost of every claim, or of none."""
        return self._run(Call.of("take", claims, ttl))

    def peek(self, *claims: Claim) -> Decision:
        """Says what a take would answer, and spends nothing."""
        return self._run(Call.of("peek", claims))

    def charge(self, *claims: Claim) -> Decision:
        """Spends each claim's cost, even into debt."""
        return self._run(Call.of("charge", claims))

    def refund(self, *claims: Claim) -> Decision:
        """Gives each claim's cost back."""
        return self._run(Call.of("refund", claims))

    @contextmanager
    def hold(self, *claims: Claim, ttl: str | None = None) -> Iterator[Decision]:
        """Takes, and frees any slots at the end of the block. The block runs after a refusal too."""
        decision = self.take(*claims, ttl=ttl)
        try:
            yield decision
        finally:
            if decision.permit:
                self._run(Call("release", {"permit": decision.permit}))

    def _run(self, call: Call) -> Decision:
        if self._pid != os.getpid():
            # The connections and the retries of a parent process are its own.
            self._pid, self._idle, self._retrying = os.getpid(), [], threading.Lock()
            self._backlog_lock, self._backlog_size = threading.Lock(), 0
            self._backlog.clear()
        decision = self._conclude(call, None if self._is_paused() else self._send(call))
        self._start_retrying()
        return decision

    def _send(self, call: Call) -> Json | None:
        connection = self._connection()
        try:
            if connection.sock is None:
                connection.connect()
            call.sent = True
            connection.request("POST", call.path, call.body, self._headers | call.headers)
            text = connection.getresponse().read()
            self._idle.append(connection)
            return parse(text)
        except (OSError, HTTPException) as cause:
            connection.close()
            return self._fail(cause)

    def _connection(self) -> HTTPConnection:
        with suppress(IndexError):
            connection = self._idle.pop()
            if connection.sock is not None:
                # An idle socket is readable only once Sluice has closed it.
                with _Selector() as selector:
                    selector.register(connection.sock, selectors.EVENT_READ)
                    if selector.select(0):
                        connection.close()
            return connection
        return HTTPConnection(*self._address, timeout=self._timeout)

    def _start_retrying(self) -> None:
        if self._backlog and self._retrying.acquire(blocking=False):
            threading.Thread(target=self._retry, name="sluice-retries", daemon=True).start()

    def _retry(self) -> None:
        while call := self._next_retry():
            try:
                over = self._note_retry(self._send(call))
            except SluiceError as error:
                over = self._note_retry(error)
            if not over:
                time.sleep(RETRY_GAP)
        self._retrying.release()
        self._start_retrying()
