package com.example.shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RLock;
import org.redisson.api.RMap;
import org.redisson.api.RMapCache;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.Codec;
import org.redisson.config.Config;

/** A shop service that knows nothing of Stoker. It answers each line of its input with one line. */
public final class Console {
  private static final Map<String, String> CODECS =
      Map.of(
          "json", "org.redisson.codec.JsonJacksonCodec",
          "kryo5", "org.redisson.codec.Kryo5Codec",
          "marshalling", "org.redisson.codec.MarshallingCodec",
          "string", "org.redisson.client.codec.StringCodec");

  private final RedissonClient redis;
  private final Map<String, LogicalCache<?>> caches;

  private Console(RedissonClient redis, Connection mysql) {
    this.redis = redis;
    this.caches =
        Map.of(
            "shop", new ShopCache(redis, mysql),
            "product", new ProductCache(redis, mysql),
            "voucher", new VoucherCache(redis, mysql));
  }

  /** Takes a Redis URL and a JDBC URL. */
  public static void main(String[] args) throws IOException, SQLException {
    Config config = new Config();
    config.useSingleServer().setAddress(args[0]).setConnectionMinimumIdleSize(1).setTimeout(30_000);
    RedissonClient redis = Redisson.create(config);
    try (Connection mysql = DriverManager.getConnection(args[1])) {
      Console console = new Console(redis, mysql);
      BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
      PrintStream out = new PrintStream(System.out, true, UTF_8);
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        out.println(console.answer(List.of(line.split(" "))).replace("\n", "\\n"));
      }
    } finally {
      redis.shutdown();
    }
  }

  private String answer(List<String> words) {
    try {
      return String.valueOf(
          switch (words.get(0)) {
            case "lock" -> lock(words);
            case "filter" -> filter(words);
            case "map" -> map(words);
            default -> cache(caches.get(words.get(0)), words);
          });
    } catch (Exception e) {
      return "error: " + e;
    }
  }

  /** TABLE get ID, check ID, warm ID SECONDS, or rename ID NAME. */
  private Object cache(LogicalCache<?> cache, List<String> words) throws IOException, SQLException {
    long id = Long.parseLong(words.get(2));
    switch (words.get(1)) {
      case "get" -> {
        return cache.get(id);
      }
      case "check" -> {
        return check(cache.peek(id), cache.load(id));
      }
      case "warm" -> cache.warm(id, Duration.ofSeconds(Long.parseLong(words.get(3))));
      case "rename" -> cache.rename(id, words.get(3));
      default -> throw new IllegalArgumentException(words.get(1));
    }
    return "ok";
  }

  private static String check(LogicalCache.Entry<?> cached, Object row) {
    if (cached == null) {
      return "missing";
    }
    if (!row.equals(cached.value())) {
      return "differs: Redis has " + cached.value() + ", MySQL has " + row;
    }
    return "equal until " + cached.expiry();
  }

  /** Lock take NAME SECONDS, or release NAME. */
  private Object lock(List<String> words) throws InterruptedException {
    RLock lock = redis.getLock(words.get(2));
    if (words.get(1).equals("take")) {
      return lock.tryLock(Long.parseLong(words.get(3)), TimeUnit.SECONDS);
    }
    lock.unlock();
    return "ok";
  }

  private static Codec codec(String name) throws ReflectiveOperationException {
    return (Codec) Class.forName(CODECS.get(name)).getConstructor().newInstance();
  }

  /** Map plain|timed NAME CODEC long|int|string KEY VALUE: fills KEY if absent, and reads it. */
  private Object map(List<String> words) throws ReflectiveOperationException {
    Codec codec = codec(words.get(3));
    Object key =
        switch (words.get(4)) {
          case "long" -> Long.valueOf(words.get(5));
          case "int" -> Integer.valueOf(words.get(5));
          default -> words.get(5);
        };
    if (words.get(1).equals("timed")) {
      RMapCache<Object, Object> map = redis.getMapCache(words.get(2), codec);
      map.fastPutIfAbsent(key, words.get(6), 1, TimeUnit.HOURS, 1, TimeUnit.HOURS);
      return map.get(key) + " of " + map.size() + " expiring " + (map.remainTimeToLive(key) > 0);
    }
    RMap<Object, Object> map = redis.getMap(words.get(2), codec);
    map.fastPutIfAbsent(key, words.get(6));
    return map.get(key) + " of " + map.size();
  }

  /** Filter init NAME CODEC SIZE RATE, or add or count NAME CODEC long|string ELEMENT.... */
  private Object filter(List<String> words) throws ReflectiveOperationException {
    RBloomFilter<Object> filter = redis.getBloomFilter(words.get(2), codec(words.get(3)));
    if (words.get(1).equals("init")) {
      return filter.tryInit(Long.parseLong(words.get(4)), Double.parseDouble(words.get(5)));
    }
    boolean longs = words.get(4).equals("long");
    List<Object> elements =
        words.stream().skip(5).<Object>map(word -> longs ? Long.valueOf(word) : word).toList();
    return words.get(1).equals("add") ? filter.add(elements) : filter.contains(elements);
  }
}
