
# The demo adds this to config.hcl, which needs no binlog and no grant but SELECT.
keyspace "listing" {
  key   = "listing:<id>"
  query = "SELECT id, name, price FROM product"
  ttl   = "12h"

  format {
    preset = "stoker"
  }

  prewarm {
    ids = "SELECT id FROM product ORDER BY sold DESC LIMIT 1000"
  }

  # Refresh a cached entry as soon as its row changes, whoever changed it.
  follow {}
}
