package com.example.shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import org.redisson.api.RedissonClient;

/** Products, kept with Jackson as it comes. Stoker's preset is "cachedata". */
final class ProductCache extends LogicalCache<ProductCache.Product> {
  record Product(
      long id, String name, BigDecimal price, boolean onSale, String note, Date createTime) {}

  record CacheData(Product data, long expireTime, boolean loading) {}

  private final ObjectMapper json = new ObjectMapper();

  ProductCache(RedissonClient redis, Connection mysql) {
    super(redis, mysql, "product", "product:");
  }

  @Override
  Product fromRow(ResultSet row) throws SQLException {
    return new Product(
        row.getLong("id"),
        row.getString("name"),
        row.getBigDecimal("price"),
        row.getBoolean("on_sale"),
        row.getString("note"),
        new Date(row.getTimestamp("create_time").getTime()));
  }

  @Override
  String encode(Entry<Product> entry) throws IOException {
    long expiry = entry.expiry().toEpochMilli();
    return json.writeValueAsString(new CacheData(entry.value(), expiry, false));
  }

  @Override
  Entry<Product> decode(String text) throws IOException {
    CacheData envelope = json.readValue(text, CacheData.class);
    return new Entry<>(envelope.data(), Instant.ofEpochMilli(envelope.expireTime()));
  }

  @Override
  boolean tryLock(long id) {
    return bucket("reload:product:" + id).setIfAbsent("1", Duration.ofSeconds(10));
  }

  @Override
  void unlock(long id) {
    bucket("reload:product:" + id).delete();
  }
}
