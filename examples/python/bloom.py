"""Stoker's Bloom filter, read and added to as docs/key-format.md describes."""

import mmh3
import redis

SEAL = ""


def offsets(key: str, m: int, k: int) -> list[int]:
    """Return the numbers, in Redis, of a key's bits in a filter of m positions."""
    item = key.encode()
    h = [*mmh3.hash64(item, signed=False), *mmh3.hash64(item + b"\x01", signed=False)]
    positions = ((h[i % 2] + i * h[2 + (i + i % 2) % 4 // 2]) % 2**64 % m for i in range(k))
    return [192 + (position ^ 63) for position in positions]


class Filter:
    """The filter of one keyspace."""

    def __init__(self, client: redis.Redis, keyspace: str) -> None:
        self._redis = client
        self._bitmap = f"stoker:{{{keyspace}}}:bloom"
        self._added = f"{self._bitmap}:added"
        self._size = (0, 0)  # m and k, as last seen

    def absent(self, key: str) -> bool:
        """Report whether the key is sure to have no row."""
        try:
            for _ in range(2):  # once more if the size was new
                m, k = assumed = self._size
                fields = [("u1", offset) for offset in offsets(key, m, k)]
                pipe = self._redis.pipeline(transaction=False)
                pipe.smismember(self._added, [SEAL, key])  # the set must be read first
                pipe.bitfield_ro(self._bitmap, "i64", 0, [("i64", 64), *fields])
                (sealed, added), (m, k, *bits) = pipe.execute()
                if not sealed or added or m <= 0 or not 0 < k <= 64:
                    return False
                if (m, k) == assumed:
                    return 0 in bits
                self._size = (m, k)
        except redis.RedisError:
            pass
        return False

    def add(self, key: str) -> None:
        """Announce a key whose row has been committed."""
        try:
            self._redis.sadd(self._added, key)
        except redis.ResponseError:
            self._redis.unlink(self._added)  # with the seal gone, nothing is refused
