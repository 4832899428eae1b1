package com.example.shop;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.datatype.jsr310.JavaTimeModule;
import java.io.IOException;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneId;
import org.redisson.api.RedissonClient;

/** Vouchers, which fit no preset: Jackson's arrays for times, class names, and Redisson's lock. */
final class VoucherCache extends LogicalCache<VoucherCache.Voucher> {
  @JsonTypeInfo(use = JsonTypeInfo.Id.CLASS)
  record Voucher(
      long id,
      String name,
      LocalDateTime beginTime,
      LocalDate lastDay,
      @JsonTypeInfo(use = JsonTypeInfo.Id.CLASS) BigDecimal worth) {}

  @JsonTypeInfo(use = JsonTypeInfo.Id.CLASS)
  record Timed(Voucher payload, LocalDateTime staleAt) {}

  private final ObjectMapper json = new ObjectMapper().registerModule(new JavaTimeModule());

  VoucherCache(RedissonClient redis, Connection mysql) {
    super(redis, mysql, "voucher", "voucher::");
  }

  @Override
  Voucher fromRow(ResultSet row) throws SQLException {
    return new Voucher(
        row.getLong("id"),
        row.getString("name"),
        row.getObject("begin_time", LocalDateTime.class),
        row.getObject("last_day", LocalDate.class),
        row.getBigDecimal("worth"));
  }

  @Override
  String encode(Entry<Voucher> entry) throws IOException {
    LocalDateTime staleAt = LocalDateTime.ofInstant(entry.expiry(), ZoneId.systemDefault());
    return json.writeValueAsString(new Timed(entry.value(), staleAt));
  }

  @Override
  Entry<Voucher> decode(String text) throws IOException {
    Timed timed = json.readValue(text, Timed.class);
    return new Entry<>(timed.payload(), timed.staleAt().atZone(ZoneId.systemDefault()).toInstant());
  }

  @Override
  boolean tryLock(long id) {
    return redis.getLock("lock:voucher:" + id).tryLock();
  }

  @Override
  void unlock(long id) {
    redis.getLock("lock:voucher:" + id).unlock();
  }
}
