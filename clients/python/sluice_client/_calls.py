"""What the blocking client and the asyncio client have in common."""

import errno
import json
import logging
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

# After a failure, calls do not wait for Sluice for this many seconds.
PAUSE = 1.0
# Retries come sooner than that, so that no caller has to find out whether Sluice is back.
RETRY_GAP = PAUSE / 2
# Sluice remembers an Idempotency-Key for twice as long as this.
RETRY_FOR = 1800.0
# The backlog's bytes. Late reports may fill only a part, so that a flood of requests loses no charge.
MAX_BACKLOG, MAX_LATE = 40 << 20, 32 << 20
CALL_OVERHEAD = 512

UNAVAILABLE: Json = {"allowed": False, "retry_after_ms": 1000, "degraded": True, "unavailable": True, "headers": {"Retry-After": "1"}}

log = logging.getLogger("sluice")


@dataclass(frozen=True)
class Claim:
    """Asks for tokens from one bucket. Give the key, or else the caller's own api_key or token."""

    rule: str
    key: str | None = None
    cost: int = 1
    api_key: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    plan: str | None = None
    billing_start: str | None = None
    zone: str | None = None
    leave: str | None = None
    share_by: str | None = None


@dataclass(frozen=True)
class Decision:
    """Sluice's answer. It is true if the call is allowed. retry_after_ms is None if no wait will help."""

    allowed: bool
    remaining: int = 0
    retry_after_ms: int | None = 0
    degraded: bool = False
    unavailable: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    results: list[Json] = field(default_factory=list)
    permit: str | None = None

    def __bool__(self) -> bool:
        return self.allowed


class SluiceError(Exception):
    """Sluice has rejected the call itself, as for an unknown rule or a bad API key."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return f"Sluice answered {self.status}: {self.detail}"


def parse(line: bytes) -> Json:
    try:
        answer: Json = json.loads(line)
    except ValueError:
        raise OSError("the answer is not Sluice's") from None
    if "detail" in answer:
        raise SluiceError(answer.get("status", 500), answer["detail"])
    return answer


class Call:
    """One call of the JSON API."""

    def __init__(self, verb: str, body: Json) -> None:
        self.path = "/v1/" + verb
        self.body = json.dumps(body).encode()
        self.size = len(self.body) + CALL_OVERHEAD
        # A call that was sent may have run, even if it got no answer.
        self.sent = False
        self.retried = verb not in ("take", "peek")
        self.headers = {"Idempotency-Key": str(uuid.uuid4())} if self.retried and verb != "release" else {}
        self.made = time.monotonic()

    @classmethod
    def of(cls, verb: str, claims: tuple[Claim, ...], ttl: str | None = None) -> "Call":
        body: Json = {"claims": [{k: v for k, v in vars(claim).items() if v is not None} for claim in claims]}
        return cls(verb, body if ttl is None else body | {"ttl": ttl})


class BaseClient:
    """Holds the settings, and remembers that Sluice is down."""

    def __init__(self, url: str, token: str | None = None, timeout: float = 0.25, refuse_when_down: bool = False) -> None:
        parts = urlsplit(url)
        if parts.scheme != "http" or not parts.hostname or parts.path.strip("/") or parts.username:
            raise ValueError("the URL must be that of the decisions listener, as in http://127.0.0.1:8081")
        self._address = parts.hostname, parts.port or 80
        self._timeout = timeout
        self._refuse_when_down = refuse_when_down
        self._headers = {"Host": parts.netloc, "Sluice-Heartbeat": str(round(timeout * 1000))}
        if token := (token or "").strip():
            if not token.isprintable():
                raise ValueError("the token must be one line")
            self._headers["Sluice-Token"] = token
        self._paused_until = 0.0
        self._backlog: deque[Call] = deque()
        self._backlog_lock = threading.Lock()
        self._backlog_size = self._lost = 0

    def _is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def _fail(self, cause: BaseException) -> Json | None:
        """Returns a refusal if the cause is a lack of connections, which a flood can bring about. Otherwise Sluice is down."""
        closed = isinstance(cause, ConnectionError) and not isinstance(cause, ConnectionRefusedError)
        if closed or getattr(cause, "errno", None) in (errno.EMFILE, errno.ENFILE):
            return UNAVAILABLE
        if not self._is_paused():
            log.warning("Sluice does not answer: %r", cause)
        self._paused_until = time.monotonic() + PAUSE
        return None

    def _queue(self, call: Call) -> None:
        with self._backlog_lock:
            if self._backlog_size + call.size <= (MAX_LATE if "/late/" in call.path else MAX_BACKLOG):
                self._backlog_size += call.size
                self._backlog.append(call)
                return
            self._lost += 1
        if self._lost.bit_count() == 1:
            log.error("%d calls are lost so far, since too many await Sluice", self._lost)

    def _dequeue(self) -> Call:
        with self._backlog_lock:
            self._backlog_size -= self._backlog[0].size
            return self._backlog.popleft()

    def _conclude(self, call: Call, answer: Json | None) -> Decision:
        if call.retried and (answer is None or answer.get("unavailable")):
            self._queue(call)
        elif answer is None and call.path == "/v1/take" and not call.sent and not self._refuse_when_down:
            self._queue(Call("late/take", json.loads(call.body)))
        if answer is None:
            answer = UNAVAILABLE if call.retried or self._refuse_when_down else {"degraded": True}
        known: Json = {k: v for k, v in answer.items() if k in Decision.__dataclass_fields__}
        return Decision(known.pop("allowed", True), **known)

    def _next_retry(self) -> Call | None:
        while self._backlog and time.monotonic() - self._backlog[0].made > RETRY_FOR:
            log.error("a call of %s is lost, since Sluice has not answered for too long", self._dequeue().path)
        return self._backlog[0] if self._backlog else None

    def _note_retry(self, answer: Json | SluiceError | None) -> bool:
        """Reports whether the first call of the backlog is over."""
        if isinstance(answer, SluiceError):
            log.error("a call of %s is lost: %s", self._backlog[0].path, answer)
        elif answer is None or answer.get("unavailable"):
            return False
        self._dequeue()
        return True
