# Stoker for hm-dianping, with no change to the app. See docs/pairing.md.
#
#   export STOKER_MYSQL_DSN='user:password@tcp(127.0.0.1:3306)/hmdp'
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

  # For queryWithLogicalExpire. If the app calls queryWithPassThrough or queryWithMutex, set "ttl":
  # each of its readers takes one form only.
  mode = "logical"

  # That reader answers "no such shop" for a missing key, and an update deletes the key.
  restore = true
  prewarm {}

  format {
    preset    = "hmdp"
    time_zone = "Asia/Shanghai" # the JVM's
  }
}
