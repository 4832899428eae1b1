"""An app's side of docs/key-format.md, for a keyspace whose values are JSON."""

import json
import random
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

import redis

from bloom import Allowance, Answer, Filter

MARKER = b"NULL_OBJECT"
NULL_TTL = 30
LOCK_TTL = 10

RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0"
SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], unpack(ARGV, 3))
return 1
"""


@dataclass(frozen=True)
class Entry:
    """What a key holds. The value is None if the row does not exist."""

    value: Any
    expiry: float | None = None

    @classmethod
    def parse(cls, raw: bytes) -> "Entry":
        if raw == MARKER:
            return cls(None)
        document = json.loads(raw, parse_float=Decimal)
        if isinstance(document, dict) and {"expire_time", "value"} <= document.keys():
            return cls(document["value"], float(document["expire_time"]))
        return cls(document)

    def expired(self) -> bool:
        return self.expiry is not None and self.expiry <= time.time()


class Cache:
    """The keys NAME:<id> of keyspace NAME. load returns an id's row, or None."""

    def __init__(self, client: redis.Redis, name: str, load: Callable[[int], Any], ttl: float) -> None:
        self._redis, self._name, self._load, self._ttl = client, name, load, ttl
        self._filter = Filter(client, name)
        self._allowance = Allowance()
        self._release = client.register_script(RELEASE)
        self._swap = client.register_script(SWAP)
        self._background = ThreadPoolExecutor(max_workers=2)

    def get(self, row_id: int) -> Any:
        """Return an id's value, or None if it has no row."""
        raw = self._read(row_id)
        if raw is None:
            raw = self._miss(row_id)
        entry = Entry.parse(raw)
        if entry.expired():
            self._background.submit(self._refresh, row_id)
        return entry.value

    def peek(self, row_id: int) -> Entry | None:
        """Return what is cached for an id, and load nothing."""
        raw = self._read(row_id)
        return None if raw is None else Entry.parse(raw)

    def invalidate(self, row_id: int) -> None:
        """Follow the commit that changed or deleted a row."""
        self._redis.delete(self._lock(row_id))  # first, so that a fill in flight notices
        self._redis.delete(self._key(row_id))

    def announce(self, row_id: int) -> None:
        """Follow the commit that created a row."""
        self._filter.add(self._key(row_id))
        self.invalidate(row_id)

    def _miss(self, row_id: int) -> bytes:
        answer = self._filter.test(self._key(row_id))
        if answer is Answer.MAYBE:
            return self._fill(row_id, mark=True)
        if answer is Answer.ABSENT or not self._allowance.take():
            return MARKER
        raw = self._fill(row_id, mark=False)  # a marker would hide the row if it came
        if raw != MARKER:
            self._allowance.refund()
            self._filter.add(self._key(row_id))
        return raw

    def _fill(self, row_id: int, *, mark: bool) -> bytes:
        deadline = time.monotonic() + LOCK_TTL + 1
        while (token := self._take(row_id)) is None:
            if (raw := self._read(row_id)) is not None:
                return raw
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self._lock(row_id)} is still held")
            time.sleep(0.02)
        written = False
        try:
            if (raw := self._read(row_id)) is None:
                raw = self._encode(self._load(row_id))
                if written := mark or raw != MARKER:
                    self._redis.set(self._key(row_id), raw, nx=True, ex=NULL_TTL if raw == MARKER else None)
            return raw
        finally:
            if not self._release([self._lock(row_id)], [token]) and written:
                self._redis.delete(self._key(row_id))

    def _refresh(self, row_id: int) -> None:
        if (token := self._take(row_id)) is None:
            return
        try:
            old = self._read(row_id)
            if old is not None and Entry.parse(old).expired():
                new = self._encode(self._load(row_id))
                life: list[str | int] = ["EX", NULL_TTL] if new == MARKER else []
                self._swap([self._key(row_id)], [old, new, *life])
        finally:
            self._release([self._lock(row_id)], [token])

    def _encode(self, value: Any) -> bytes:
        if value is None:
            return MARKER
        expiry = time.time() + self._ttl * random.uniform(1, 1.1)
        return json.dumps({"expire_time": expiry, "value": value}).encode()

    def _take(self, row_id: int) -> str | None:
        token = secrets.token_hex()
        return token if self._redis.set(self._lock(row_id), token, nx=True, ex=LOCK_TTL) else None

    def _read(self, row_id: int) -> bytes | None:
        return cast(bytes | None, self._redis.get(self._key(row_id)))

    def _key(self, row_id: int) -> str:
        return f"{self._name}:{row_id}"

    def _lock(self, row_id: int) -> str:
        return f"{self._key(row_id)}:updating"
