# An example for a small shop. docs/configuration.md lists every setting.

redis {
  # One address is enough for a cluster. Also: username, password, database, sentinel_master, tls {}.
  addresses = [env("STOKER_REDIS_ADDR", "127.0.0.1:6379")]
}

# For PostgreSQL, call this block postgres, and write its DSN as postgres://user:password@host:5432/database.
mysql {
  # The primary, as user:password@tcp(host:3306)/database. SELECT is the only grant needed.
  dsn = env("STOKER_MYSQL_DSN")

  # One budget for all of this process's queries.
  max_connections        = 4
  max_queries_per_second = 200

  # How long the server lets one query run. A keyspace may set its own.
  query_timeout = "5s"
}

scan {
  # The share of a Redis node's time that sweeping may take. At rest it takes far less.
  max_duty = 0.1
}

http {
  listen = env("STOKER_HTTP_LISTEN", "127.0.0.1:9466") # read-only; "" turns it off
}

# What rarely changes: plain values with a long TTL.
keyspace "product" {
  key   = "product:<id>"
  query = "SELECT id, name, category_id FROM product" # no WHERE id = ?: Stoker adds it
  mode  = "ttl"
  ttl   = "12h" # plus a random jitter, by default up to a tenth of it

  # Fill every product at start, and again each night.
  prewarm {
    cron = "0 4 * * *"
  }

  # Let apps turn away ids that do not exist.
  bloom {
    cron                = "@hourly"
    false_positive_rate = 0.01
  }

  # This app reads plain values, envelopes and NULL_OBJECT, as the Go client does, so hot keys are wrapped.
  # If yours reads only plain values, set "plain". With no preset, Stoker fills nothing until one of the
  # app's own entries has matched its row.
  format {
    preset = "stoker"
  }

  # Keep the most read keys from ever expiring.
  hotkey {
    min_qps   = 100
    max_keys  = 1000
    cool_down = "10m"
  }

  # Refresh a key within milliseconds of any change to its row. docs/guides/follow-changes.md has the grant that this needs.
  # follow {}
}

# Logical expiry: each entry carries its own expiry, and is refreshed just before it.
keyspace "price" {
  key   = "price:<id>"
  query = "SELECT id, price FROM product"
  mode  = "logical"
  ttl   = "5m"

  # Spend no queries on entries that nobody reads. It needs Redis 7.2.
  # stop_after_idle = "1h"

  prewarm {
    ids = "SELECT id FROM product ORDER BY sold DESC LIMIT 1000"
  }
}

# One column, as it is.
keyspace "stock" {
  key   = "stock:<id>"
  query = "SELECT id, stock FROM product"
  shape = "value"
  json  = true # a number is JSON already, so it gets no quotes in the envelope
  mode  = "logical"
  ttl   = "30s"

  prewarm {
    ids = "SELECT id FROM product ORDER BY sold DESC LIMIT 1000"
  }
}

# All the rows of one id, as a JSON array.
keyspace "reviews" {
  key       = "reviews:<id>"
  query     = "SELECT id, product_id, stars, body FROM review"
  id_column = "product_id"
  shape     = "rows"
  order_by  = "id DESC"
  ttl       = "1h"

  format {
    preset = "stoker"
  }
}

# With no <id>, the whole result is one key.
keyspace "headlines" {
  key      = "home:headlines"
  shape    = "rows"
  order_by = "published_at DESC, id DESC"
  mode     = "logical"
  ttl      = "1m"

  query = <<-SQL
    SELECT id, title, published_at
    FROM headline
    ORDER BY published_at DESC, id DESC
    LIMIT 10
  SQL

  prewarm {}
}
