"""Stoker's Bloom filter, read and added to as docs/key-format.md describes."""

import threading
import time
from dataclasses import dataclass
from enum import Enum, auto

import mmh3
import redis

SEAL = ""
UNSURE = "stoker:suspended"
UNLIKELY_PER_SECOND = 20
WORDS = 5  # at the start of the filter's key, which tell its layout


class Answer(Enum):
    """What the filter says of a key."""

    MAYBE = auto()
    UNLIKELY = auto()  # it lacks the key, but is not complete
    ABSENT = auto()


class Allowance:
    """A token bucket for the loads of unlikely keys. It is empty only under a flood."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent, self._as_of = 0.0, time.monotonic()

    def take(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._spent = max(self._spent - UNLIKELY_PER_SECOND * (now - self._as_of), 0)
            self._as_of = now
            if self._spent + 1 > UNLIKELY_PER_SECOND:
                return False
            self._spent += 1
            return True

    def refund(self) -> None:
        with self._lock:
            self._spent -= 1


@dataclass(frozen=True)
class Layout:
    """Where a filter's bits are: in some parts of m positions each, k of them for a key."""

    m: int
    k: int
    parts: int = 1
    build: int = 0

    def locate(self, key: str) -> tuple[int, list[int]]:
        """Return a key's part, and the numbers that Redis gives its bits there."""
        item = key.encode()
        h = [*mmh3.hash64(item, signed=False), *mmh3.hash64(item + b"\x01", signed=False)]
        positions = ((h[i % 2] + i * h[2 + (i + i % 2) % 4 // 2]) % 2**64 % self.m for i in range(self.k))
        return (h[0] >> 32) % self.parts, [192 + (position ^ 63) for position in positions]


def parse_layout(words: list[int]) -> Layout | None:
    """Read the start of a bitmap or a manifest. None stands for a filter that is missing."""
    match words[:WORDS]:
        case [0, parts, build, m, k] if parts > 1:
            layout = Layout(m, k, parts, build)
        case [m, k, *_]:
            layout = Layout(m, k)
    return layout if layout.m > 0 and 0 < layout.k <= 64 else None


def read_bits(pipe: redis.client.Pipeline, name: str, offsets: list[int]) -> None:
    """Queue a read of a key's first words, and then of some bits."""
    words = (("i64", 64 * word) for word in range(1, WORDS))
    pipe.bitfield_ro(name, "i64", 0, [*words, *(("u1", offset) for offset in offsets)])


class Filter:
    """The filter of one keyspace with integer ids. Text ids would also need their folded keys."""

    def __init__(self, client: redis.Redis, keyspace: str) -> None:
        self._redis = client
        self._keyspace = keyspace
        self._root = f"stoker:{{{keyspace}}}:bloom"
        self._added = f"{self._root}:added"
        self._layout: Layout | None = None  # as last seen

    def test(self, key: str) -> Answer:
        """Return the filter's answer for a key."""
        try:
            for _ in range(2):  # once more if the layout was new
                assumed = self._layout
                (sealed, unsure, added), root, bitmap = self._ask(key, assumed)
                actual = parse_layout(root)
                if not (sealed or unsure) or added or actual is None:
                    break
                if actual != assumed:
                    self._layout = actual
                    continue
                # A part that is missing reads as zeros, its header too.
                if parse_layout(bitmap) == Layout(actual.m, actual.k) and 0 in bitmap[WORDS:]:
                    return Answer.UNLIKELY if unsure else Answer.ABSENT
                break
        except redis.RedisError:
            pass
        return Answer.MAYBE

    def _ask(self, key: str, layout: Layout | None) -> tuple[list[int], list[int], list[int]]:
        """Return the replies of the added set, the filter's key and the bitmap that has the key's bits."""
        part, offsets = layout.locate(key) if layout else (0, [])
        pipe = self._redis.pipeline(transaction=False)
        pipe.smismember(self._added, [SEAL, UNSURE, key])  # the set must be read first
        if layout and layout.parts > 1:
            read_bits(pipe, self._root, [])
            read_bits(pipe, f"stoker:{{{self._keyspace}:{part}}}:bloom:{layout.build}", offsets)
        else:
            read_bits(pipe, self._root, offsets)
        replies = pipe.execute()
        return replies[0], replies[1], replies[-1]

    def add(self, key: str) -> None:
        """Announce a key whose row has been committed."""
        try:
            self._redis.sadd(self._added, key)
        except redis.ResponseError:
            self._redis.unlink(self._added)  # with the set gone, nothing is refused
