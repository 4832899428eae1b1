package com.example.bench;

import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Jedis;

/**
 * Deletes the cache key of every row that Debezium reports, until it is killed.
 *
 * <p>The arguments are Redis's address, the database's address, the table as schema.name, the keys'
 * prefix, the most changes in a batch, the milliseconds for which a batch waits to fill, and the
 * kind of database: mysql or postgres.
 */
public final class Invalidator {
  private final Jedis redis;
  private final String prefix;

  private Invalidator(Jedis redis, String prefix) {
    this.redis = redis;
    this.prefix = prefix;
  }

  /** Runs the engine. */
  public static void main(String[] args) throws IOException {
    var invalidator = new Invalidator(new Jedis(HostAndPort.from(args[0])), args[3]);
    // The Connect format hands over the records as they are, with no JSON in between.
    DebeziumEngine.create(Connect.class)
        .using(settings(args[6], HostAndPort.from(args[1]), args[2], args[4], args[5]))
        .notifying(invalidator::delete)
        .build()
        .run();
    System.exit(1); // The engine ends only if it fails, and has then logged why.
  }

  private static Properties settings(
      String kind, HostAndPort server, String table, String batchSize, String pollMillis)
      throws IOException {
    var settings = new Properties();
    for (var name : List.of("debezium", kind)) {
      try (var file = Invalidator.class.getResourceAsStream("/" + name + ".properties")) {
        settings.load(file);
      }
    }
    settings.setProperty("database.hostname", server.getHost());
    settings.setProperty("database.port", String.valueOf(server.getPort()));
    settings.setProperty("table.include.list", table);
    settings.setProperty("column.include.list", table + ".id");
    settings.setProperty("max.batch.size", batchSize);
    settings.setProperty("poll.interval.ms", pollMillis);
    return settings;
  }

  /** Deletes a whole batch's keys in one command, and so in one round trip. */
  private void delete(
      List<ChangeEvent<SourceRecord, SourceRecord>> batch,
      DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer)
      throws InterruptedException {
    if (batch.isEmpty()) {
      return;
    }
    var keys = new ArrayList<String>(batch.size());
    for (var event : batch) {
      if (event.value().key() instanceof Struct key && key.schema().field("id") != null) {
        keys.add(prefix + key.get("id"));
      }
    }
    if (!keys.isEmpty()) {
      redis.del(keys.toArray(String[]::new));
    }
    // The last record's position covers those before it.
    committer.markProcessed(batch.get(batch.size() - 1));
    committer.markBatchFinished();
  }
}
