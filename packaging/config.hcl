# Stoker's configuration. Every user can read this file, so secrets go in stoker.env beside it.
# Every setting: https://github.com/cache-stoker/stoker/blob/main/docs/configuration.md

redis {
  addresses = [env("STOKER_REDIS_ADDR", "127.0.0.1:6379")]
  username  = env("STOKER_REDIS_USERNAME", "")
  password  = env("STOKER_REDIS_PASSWORD", "")
}

# For PostgreSQL: postgres { dsn = env("STOKER_POSTGRES_DSN") }
mysql {
  dsn = env("STOKER_MYSQL_DSN")
}

# Describe your own keys after this example, and then run `stoker check`.
#
# keyspace "product" {
#   key   = "product:<id>"
#   query = "SELECT id, name FROM product" # no WHERE id = ?: Stoker adds it
#   ttl   = "30m"
#
#   format {
#     preset = "plain" # plain values, and no null marker; without this, nothing is filled until an entry has matched its row
#   }
#
#   prewarm {} # fill every row at start
#   bloom {}   # let apps turn away ids that do not exist
#   hotkey {}  # keep the most read keys from ever expiring
# }
