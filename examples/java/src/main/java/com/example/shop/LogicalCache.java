package com.example.shop;

import java.io.IOException;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import org.redisson.api.RBucket;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;

/** A table cached with logical expiry: entries are written ahead, and a miss means no such row. */
abstract class LogicalCache<T> {
  static final Duration LIFE = Duration.ofMinutes(30);

  /** What an envelope holds. */
  record Entry<T>(T value, Instant expiry) {}

  final RedissonClient redis;
  private final Connection mysql;
  private final String table;
  private final String prefix;

  LogicalCache(RedissonClient redis, Connection mysql, String table, String prefix) {
    this.redis = redis;
    this.mysql = mysql;
    this.table = table;
    this.prefix = prefix;
  }

  abstract T fromRow(ResultSet row) throws SQLException;

  abstract String encode(Entry<T> entry) throws IOException;

  abstract Entry<T> decode(String json) throws IOException;

  abstract boolean tryLock(long id);

  abstract void unlock(long id);

  /** Returns the cached row, or null. Whoever finds it expired and gets the lock renews it. */
  final T get(long id) throws IOException, SQLException {
    Entry<T> entry = peek(id);
    if (entry == null) {
      return null;
    }
    if (entry.expiry().isBefore(Instant.now()) && tryLock(id)) {
      try {
        warm(id, LIFE);
      } finally {
        unlock(id);
      }
    }
    return entry.value();
  }

  final Entry<T> peek(long id) throws IOException {
    String json = bucket(prefix + id).get();
    return json == null || json.isBlank() ? null : decode(json);
  }

  final void warm(long id, Duration life) throws IOException, SQLException {
    bucket(prefix + id).set(encode(new Entry<>(load(id), Instant.now().plus(life))));
  }

  final T load(long id) throws SQLException {
    try (PreparedStatement s = mysql.prepareStatement("SELECT * FROM " + table + " WHERE id = ?")) {
      s.setLong(1, id);
      try (ResultSet row = s.executeQuery()) {
        return row.next() ? fromRow(row) : null;
      }
    }
  }

  /** Changes a row and deletes its key, before the commit, as a transactional method does. */
  final void rename(long id, String name) throws SQLException {
    mysql.setAutoCommit(false);
    String update = "UPDATE " + table + " SET name = ? WHERE id = ?";
    try (PreparedStatement s = mysql.prepareStatement(update)) {
      s.setString(1, name);
      s.setLong(2, id);
      s.executeUpdate();
      bucket(prefix + id).delete();
      mysql.commit();
    } finally {
      mysql.rollback();
      mysql.setAutoCommit(true);
    }
  }

  final RBucket<String> bucket(String key) {
    return redis.getBucket(key, StringCodec.INSTANCE);
  }
}
