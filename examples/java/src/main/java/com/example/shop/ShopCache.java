package com.example.shop;

import cn.hutool.json.JSONObject;
import cn.hutool.json.JSONUtil;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.time.LocalDateTime;
import java.time.ZoneId;
import org.redisson.api.RedissonClient;

/** Shops, kept the way hm-dianping keeps them, with Hutool. Stoker's preset is "hmdp". */
final class ShopCache extends LogicalCache<Shop> {
  /** The envelope. */
  public static final class RedisData {
    public LocalDateTime expireTime;
    public Object data;
  }

  ShopCache(RedissonClient redis, Connection mysql) {
    super(redis, mysql, "tb_shop", "cache:shop:");
  }

  @Override
  Shop fromRow(ResultSet row) throws SQLException {
    Shop shop = new Shop();
    shop.id = row.getObject("id", Long.class);
    shop.name = row.getObject("name", String.class);
    shop.typeId = row.getObject("type_id", Long.class);
    shop.images = row.getObject("images", String.class);
    shop.area = row.getObject("area", String.class);
    shop.address = row.getObject("address", String.class);
    shop.x = row.getObject("x", Double.class);
    shop.y = row.getObject("y", Double.class);
    shop.avgPrice = row.getObject("avg_price", Long.class);
    shop.sold = row.getObject("sold", Integer.class);
    shop.comments = row.getObject("comments", Integer.class);
    shop.score = row.getObject("score", Integer.class);
    shop.openHours = row.getObject("open_hours", String.class);
    shop.createTime = row.getObject("create_time", LocalDateTime.class);
    shop.updateTime = row.getObject("update_time", LocalDateTime.class);
    return shop;
  }

  @Override
  String encode(Entry<Shop> entry) {
    RedisData envelope = new RedisData();
    envelope.expireTime = LocalDateTime.ofInstant(entry.expiry(), ZoneId.systemDefault());
    envelope.data = entry.value();
    return JSONUtil.toJsonStr(envelope);
  }

  @Override
  Entry<Shop> decode(String json) {
    RedisData envelope = JSONUtil.toBean(json, RedisData.class);
    Shop shop = JSONUtil.toBean((JSONObject) envelope.data, Shop.class);
    return new Entry<>(shop, envelope.expireTime.atZone(ZoneId.systemDefault()).toInstant());
  }

  @Override
  boolean tryLock(long id) {
    return bucket("lock:shop:" + id).setIfAbsent("1", Duration.ofSeconds(10));
  }

  @Override
  void unlock(long id) {
    bucket("lock:shop:" + id).delete();
  }
}
