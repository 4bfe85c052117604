"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ._calls import RETRY_GAP, BaseClient, Call, Claim, Decision, Json, SluiceError
from ._wire import Connection


class AsyncClient(BaseClient):
    """Is Client for asyncio, and for SluiceMiddleware."""

    def __init__(self, url: str, token: str | None = None, timeout: float = 0.25, refuse_when_down: bool = False) -> None:
        super().__init__(url, token, timeout, refuse_when_down)
        self._idle: list[Connection] = []
        self._retrying: asyncio.Task[None] | None = None

    async def take(self, *claims: Claim, ttl: str | None = None) -> Decision:
        """Spends the cost of every claim, or of none."""
        return await self._run(Call.of("take", claims, ttl))

    async def peek(self, *claims: Claim) -> Decision:
        """Says what a take would answer, and spends nothing."""
        return await self._run(Call.of("peek", claims))

    async def charge(self, *claims: Claim) -> Decision:
        """Spends each claim's cost, even into debt."""
        return await self._run(Call.of("charge", claims))

    async def refund(self, *claims: Claim) -> Decision:
        """Gives each claim's cost back."""
        return await self._run(Call.of("refund", claims))

    @asynccontextmanager
    async def hold(self, *claims: Claim, ttl: str | None = None) -> AsyncIterator[Decision]:
        """Takes, and frees any slots at the end of the block. The block runs after a refusal too."""
        decision = await self.take(*claims, ttl=ttl)
        try:
            yield decision
        finally:
            if decision.permit:
                await self._run(Call("release", {"permit": decision.permit}))

    async def _run(self, call: Call) -> Decision:
        try:
            answer = None if self._is_paused() else await self._send(call)
        except asyncio.CancelledError:
            call.sent = True
            self._conclude(call, None)
            self._start_retrying()
            raise
        decision = self._conclude(call, answer)
        self._start_retrying()
        return decision

    async def _send(self, call: Call) -> Json | None:
        try:
            connection = await self._begin(call.path, call.headers | {"Content-Length": str(len(call.body))}, call.body)
            call.sent = True
            try:
                answer = await connection.hear()
            except BaseException:
                connection.close()
                raise
        except OSError as cause:
            return self._fail(cause)
        self._idle.append(connection)
        return answer

    async def _begin(self, path: str, headers: dict[str, str], body: bytes) -> Connection:
        connection = await self._connection()
        lines = "".join(f"{name}: {value}\r\n" for name, value in (self._headers | headers).items())
        connection.begin(f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        return connection

    async def _connection(self) -> Connection:
        loop = asyncio.get_running_loop()
        while self._idle:
            connection = self._idle.pop()
            if connection.loop is not loop:
                continue
            try:
                await connection.drain()
                if not connection.closed:
                    return connection
            except ConnectionError:
                pass
            except BaseException:
                connection.close()
                raise
            connection.close()
        async with asyncio.timeout(self._timeout):
            transport, connection = await loop.create_connection(lambda: Connection(self._timeout), *self._address)
        connection.transport = transport
        return connection

    def _start_retrying(self) -> None:
        if self._backlog and (self._retrying is None or self._retrying.done()):
            self._retrying = asyncio.create_task(self._retry())

    async def _retry(self) -> None:
        while call := self._next_retry():
            try:
                over = self._note_retry(await self._send(call))
            except SluiceError as error:
                over = self._note_retry(error)
            if not over:
                await asyncio.sleep(RETRY_GAP)
