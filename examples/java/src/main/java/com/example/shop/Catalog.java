package com.example.shop;

import java.io.Serializable;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.redisson.api.BatchOptions;
import org.redisson.api.RBatch;
import org.redisson.api.RBucket;
import org.redisson.api.RListAsync;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.codec.SerializationCodec;

/** Two caches that Stoker cannot write: one of JDK-serialized objects, and one of Redis lists. */
final class Catalog {
  record Offer(String name, BigDecimal price) implements Serializable {}

  private static final Duration TTL = Duration.ofMinutes(30);

  private final RedissonClient redis;
  private final Connection mysql;

  Catalog(RedissonClient redis, Connection mysql) {
    this.redis = redis;
    this.mysql = mysql;
  }

  /** Returns a product's name and price. */
  Optional<Offer> offer(long id) throws SQLException {
    RBucket<Offer> bucket = redis.getBucket("offer:" + id, new SerializationCodec());
    Offer cached = bucket.get();
    if (cached != null) {
      return Optional.of(cached);
    }
    Optional<Offer> loaded = loadOffer(id);
    loaded.ifPresent(offer -> bucket.set(offer, TTL));
    return loaded;
  }

  /** Returns the names of one type's shops, the best first. */
  Optional<List<String>> ranking(long typeId) throws SQLException {
    String key = "ranking:" + typeId;
    List<String> cached = redis.<String>getList(key, StringCodec.INSTANCE).readAll();
    if (!cached.isEmpty()) {
      return Optional.of(cached);
    }
    List<String> names = loadRanking(typeId);
    if (names.isEmpty()) {
      return Optional.empty();
    }

    // Without the transaction, two processes that miss together would both append their names.
    RBatch batch =
        redis.createBatch(
            BatchOptions.defaults().executionMode(BatchOptions.ExecutionMode.IN_MEMORY_ATOMIC));
    RListAsync<String> list = batch.getList(key, StringCodec.INSTANCE);
    list.deleteAsync();
    list.addAllAsync(names);
    list.expireAsync(TTL);
    batch.execute();
    return Optional.of(names);
  }

  private Optional<Offer> loadOffer(long id) throws SQLException {
    String sql = "SELECT name, price FROM product WHERE id = ?";
    try (PreparedStatement query = mysql.prepareStatement(sql)) {
      query.setLong(1, id);
      ResultSet row = query.executeQuery();
      if (!row.next()) {
        return Optional.empty();
      }
      return Optional.of(new Offer(row.getString("name"), row.getBigDecimal("price")));
    }
  }

  private List<String> loadRanking(long typeId) throws SQLException {
    String sql = "SELECT name FROM tb_shop WHERE type_id = ? ORDER BY score DESC, id";
    try (PreparedStatement query = mysql.prepareStatement(sql)) {
      query.setLong(1, typeId);
      List<String> names = new ArrayList<>();
      ResultSet rows = query.executeQuery();
      while (rows.next()) {
        names.add(rows.getString("name"));
      }
      return names;
    }
  }
}
