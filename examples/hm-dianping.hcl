# Stoker for hm-dianping, with no change to the app. See docs/formats.md.
#
#   export STOKER_MYSQL_DSN='user:password@tcp(127.0.0.1:3306)/hmdp'
#   export HMDP_MODE=logical   # for queryWithLogicalExpire; ttl for queryWithPassThrough or queryWithMutex
#   stoker audit --config examples/hm-dianping.hcl
#   stoker run   --config examples/hm-dianping.hcl

redis {
  addresses = [env("STOKER_REDIS_ADDR", "127.0.0.1:6379")]
  password  = env("STOKER_REDIS_PASSWORD", "")
}

mysql {
  dsn = env("STOKER_MYSQL_DSN")
}

keyspace "shop" {
  key         = "cache:shop:<id>"
  integer_ids = true # leaves keys such as cache:shop:type alone
  query       = "SELECT * FROM tb_shop"
  ttl         = "30m"

  # Each of the app's readers takes one form only, and an empty cache does not show which. So there is no default.
  mode = env("HMDP_MODE")

  # queryWithLogicalExpire answers "no such shop" for a missing key, and an update deletes the key.
  # The other readers fill their own misses.
  restore = env("HMDP_MODE") == "logical"
  prewarm {}

  # A shop that is changed by SQL is refreshed at once. This needs the binlog: see docs/guides/follow-changes.md.
  follow {}

  format {
    preset    = "hmdp"
    time_zone = "Asia/Shanghai" # the JVM's
  }
}
