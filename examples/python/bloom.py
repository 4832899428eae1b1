"""Stoker's Bloom filter, read and added to as docs/key-format.md describes."""

from dataclasses import dataclass

import mmh3
import redis

SEAL = ""
WORDS = 5  # at the start of the filter's key, which tell its layout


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
    """The filter of one keyspace."""

    def __init__(self, client: redis.Redis, keyspace: str) -> None:
        self._redis = client
        self._keyspace = keyspace
        self._root = f"stoker:{{{keyspace}}}:bloom"
        self._added = f"{self._root}:added"
        self._layout: Layout | None = None  # as last seen

    def absent(self, key: str) -> bool:
        """Report whether the key is sure to have no row."""
        try:
            for _ in range(2):  # once more if the layout was new
                assumed = self._layout
                (sealed, added), root, bitmap = self._ask(key, assumed)
                actual = parse_layout(root)
                if not sealed or added or actual is None:
                    return False
                if actual == assumed:
                    # A part that is missing reads as zeros, its header too.
                    return parse_layout(bitmap) == Layout(actual.m, actual.k) and 0 in bitmap[WORDS:]
                self._layout = actual
        except redis.RedisError:
            pass
        return False

    def _ask(self, key: str, layout: Layout | None) -> tuple[list[int], list[int], list[int]]:
        """Return the replies of the added set, the filter's key and the bitmap that has the key's bits."""
        part, offsets = layout.locate(key) if layout else (0, [])
        pipe = self._redis.pipeline(transaction=False)
        pipe.smismember(self._added, [SEAL, key])  # the set must be read first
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
            self._redis.unlink(self._added)  # with the seal gone, nothing is refused
