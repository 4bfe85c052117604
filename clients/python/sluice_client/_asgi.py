"""The ASGI middleware, which speaks /v1/admit."""

import base64
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import quote

from ._async import AsyncClient
from ._calls import Call, Json
from ._wire import LAST_CHUNK, Connection, chunk

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

_PIECE_BYTES = 1 << 18
_UNAVAILABLE: Json = {
    "allowed": False,
    "degraded": True,
    "status": 503,
    "headers": [["Content-Type", "application/problem+json"], ["Retry-After", "1"]],
    "body": '{"title":"Service Unavailable","status":503,"detail":"The rate limit cannot be checked just now"}',
}


class SluiceMiddleware:
    """Lets the rules file decide each request. The application finds degraded and identity in scope["sluice"]."""

    def __init__(self, app: App, client: AsyncClient) -> None:
        self._app = app
        self._client = client

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self._app(scope, receive, send)
        exchange = _Exchange(self._client, scope, receive, send)
        try:
            ruling = await exchange.admit()
            if not ruling["allowed"]:
                return await exchange.refuse()
            scope["sluice"] = {"degraded": ruling.get("degraded", False), "identity": ruling.get("identity", {})}
            await self._app(scope, exchange.receive, exchange.send)
        except Exception:
            await exchange.end()
            raise
        else:
            await exchange.end()
        finally:
            exchange.hang_up()


def _describe(scope: Message) -> Json:
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
    path = (scope.get("raw_path") or quote(scope["path"]).encode()).partition(b"?")[0]
    named = dict(headers)
    unsized = "transfer-encoding" in named or scope["type"] == "http" and not scope["http_version"].startswith("1")
    length = named.get("content-length", "")
    return {
        "method": scope.get("method", "GET"),
        "target": (path + b"?" + scope["query_string"] if scope["query_string"] else path).decode("latin-1"),
        "peer": (scope.get("client") or [""])[0],
        "headers": headers,
        "length": int(length) if length.isdecimal() and len(length) < 19 else -unsized,
    }


class _Exchange:
    """One request, and the call that lasts as long as it does."""

    def __init__(self, client: AsyncClient, scope: Message, receive: Receive, send: Send) -> None:
        self._client, self._scope, self._receive, self._send = client, scope, receive, send
        self._connection: Connection | None = None
        self._ruling: Json = {}
        self._ending: Json = {"status": 500, "headers": [], "left": False}
        # What Sluice has read of the request, and the application has not.
        self._unread: deque[Message] = deque()
        self._start: Message | None = None
        # Is set if Sluice has not seen the request, and is to hear of it later. The application may change its scope.
        self._unseen: Json | None = None

    async def admit(self) -> Json:
        client = self._client
        self._ruling = _UNAVAILABLE if client._refuse_when_down else {"allowed": True, "degraded": True, "headers": []}
        if client._is_paused():
            self._unseen = _describe(self._scope)
            return self._ruling
        try:
            self._connection = await client._begin("/v1/admit", {"Transfer-Encoding": "chunked"}, chunk(_describe(self._scope)))
            line, unsent, more = await self._connection.hear(), b"", True
            while "read" in line:
                # A slow upload can break the call, and must not pass for an outage.
                self._ruling = _UNAVAILABLE
                if not unsent:
                    self._unread.append(message := await self._receive())
                    if message["type"] != "http.request":
                        return self._ruling
                    unsent, more = message.get("body", b""), message.get("more_body", False)
                piece, unsent = unsent[:_PIECE_BYTES], unsent[_PIECE_BYTES:]
                self._connection.transport.write(chunk({"body": base64.b64encode(piece).decode(), "more": more or bool(unsent)}))
                line = await self._connection.hear()
        except OSError as cause:
            if self._connection is None:
                self._unseen = _describe(self._scope)
            self.hang_up()
            if not self._unread and client._fail(cause):
                self._ruling = _UNAVAILABLE
            return self._ruling
        self._ruling = line
        if "report" not in line:
            self._connection.transport.write(LAST_CHUNK)
            client._idle.append(self._connection)
            self._connection = None
        return line

    async def refuse(self) -> None:
        if self._scope["type"] == "websocket":
            return await self._send({"type": "websocket.close"})
        await self._send({"type": "http.response.start", "status": self._ruling["status"], "headers": self._limit_headers()})
        await self._send({"type": "http.response.body", "body": self._ruling.get("body", "").encode()})

    async def receive(self) -> Message:
        message = self._unread.popleft() if self._unread else await self._receive()
        self._ending["left"] |= message["type"] == "http.disconnect"
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "websocket.accept":
            self._ending["status"] = 101
        elif message["type"] == "http.response.start":
            message = self._finish_start(message)
            # The client must not have a whole response before Sluice has heard of it.
            if self._connection and (message["status"] in (204, 304) or any(name.lower() == b"content-length" for name, _ in message["headers"])):
                self._start = message
                return
        elif message["type"].startswith("http.") and not message.get("more_body"):
            await self.end()
        if start := self._start:
            self._start = None
            await self._send(start)
        await self._send(message)

    def _finish_start(self, start: Message) -> Message:
        given = [(name, name.decode("latin-1").lower(), value) for name, value in start.get("headers", ())]
        report, hide = ({name.lower() for name in self._ruling.get(which, ())} for which in ("report", "hide"))
        self._ending |= {"status": start["status"], "headers": [(low, value.decode("latin-1")) for _, low, value in given if low in report or self._unseen]}
        own = {low.encode("latin-1") for _, low, _ in given} - {b"vary"}
        headers = [(name, value) for name, low, value in given if low not in hide]
        return {**start, "headers": headers + [pair for pair in self._limit_headers() if pair[0] not in own]}

    def _limit_headers(self) -> list[tuple[bytes, bytes]]:
        return [(name.lower().encode(), value.encode("latin-1")) for name, value in self._ruling["headers"]]

    async def end(self) -> None:
        """Tells Sluice how the request has ended, once, and waits until its slots are free."""
        if self._unseen and self._ruling["allowed"]:
            self._client._queue(Call("late/admit", {"request": self._unseen, "response": self._ending}))
            self._client._start_retrying()
            self._unseen = None
        connection = self._connection
        if connection is None or "report" not in self._ruling:
            return
        try:
            connection.transport.write(chunk(self._ending) + LAST_CHUNK)
            if not self._client._is_paused():
                await connection.drain()
                self._client._idle.append(connection)
                self._connection = None
        except TimeoutError as cause:
            self._client._fail(cause)
        except OSError:
            pass  # the replica that held the slots has gone
        self.hang_up()

    def hang_up(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
