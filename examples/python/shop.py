"""A product service on Stoker's own format. It answers each line of its input with one line.

Usage: shop.py REDIS_URL MYSQL_URL TIME_ZONE TTL_SECONDS
Lines: get ID, check ID, rename ID NAME, create ID NAME, loads
"""

import sys
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

import pymysql
import redis

from cache import Cache


@dataclass(frozen=True)
class Product:
    id: int
    name: str
    price: Decimal
    on_sale: int
    note: str | None
    create_time: datetime

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"price": float(self.price), "create_time": self.create_time.isoformat()}

    @classmethod
    def from_json(cls, members: dict[str, Any]) -> "Product":
        return cls(**members | {"create_time": datetime.fromisoformat(members["create_time"])})


class Shop:
    def __init__(self, redis_url: str, mysql_url: str, zone: str, ttl: str) -> None:
        self._mysql, self._zone = urlsplit(mysql_url), ZoneInfo(zone)
        self._cache = Cache(redis.Redis.from_url(redis_url), "product", self._load, float(ttl))
        self._loads = 0

    def answer(self, words: list[str]) -> object:
        match words:
            case ["get", row_id]:
                members = self._cache.get(int(row_id))
                return members and Product.from_json(members)
            case ["check", row_id]:
                return self._check(int(row_id))
            case ["rename", row_id, name]:
                self._sql("UPDATE product SET name = %s WHERE id = %s", name, int(row_id))
                self._cache.invalidate(int(row_id))
            case ["create", row_id, name]:
                self._sql("INSERT INTO product VALUES (%s, %s, 0, 0, NULL, NOW())", int(row_id), name)
                self._cache.announce(int(row_id))
            case ["loads"]:
                return self._loads
            case _:
                return "error: no such command"
        return "ok"

    def _check(self, row_id: int) -> str:
        entry = self._cache.peek(row_id)
        if entry is None or entry.value is None:
            return "missing"
        cached, row = Product.from_json(entry.value), self._select(row_id)
        if cached != row:
            return f"differs: Redis has {cached}, MySQL has {row}"
        if entry.expiry is None:
            return "equal"
        return f"equal until {datetime.fromtimestamp(entry.expiry, UTC).isoformat()}"

    def _load(self, row_id: int) -> dict[str, Any] | None:
        self._loads += 1
        product = self._select(row_id)
        return product.to_json() if product else None

    def _select(self, row_id: int) -> Product | None:
        row = self._sql("SELECT * FROM product WHERE id = %s", row_id)
        if row is None:
            return None
        return Product(**row | {"create_time": row["create_time"].replace(tzinfo=self._zone)})

    def _sql(self, statement: str, *args: object) -> dict[str, Any] | None:
        url = self._mysql
        connection = pymysql.connect(
            host=url.hostname,
            port=url.port or 3306,
            user=url.username,
            password=unquote(url.password or ""),
            database=url.path.lstrip("/"),
            autocommit=True,
        )
        with connection, connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute(statement, args)
            return cursor.fetchone()


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    shop = Shop(*sys.argv[1:])
    for line in sys.stdin:
        print(shop.answer(line.split()), flush=True)
