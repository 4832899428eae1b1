package com.example.shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Optional;
import org.redisson.Redisson;
import org.redisson.config.Config;

/** A web site that knows nothing of Stoker. Each page fills its own key when that is missing. */
public final class Site {
  /** The text of the page with an id, if there is one. */
  private interface Page {
    Optional<String> render(long id) throws SQLException;
  }

  private Site() {}

  /** Takes a Redis URL, a JDBC URL, and a port on which it listens on loopback. */
  public static void main(String[] args) throws IOException, SQLException {
    Config config = new Config();
    config.useSingleServer().setAddress(args[0]).setConnectionMinimumIdleSize(1).setTimeout(30_000);
    Catalog catalog = new Catalog(Redisson.create(config), DriverManager.getConnection(args[1]));

    // The server handles one request at a time, so one connection to MySQL is enough.
    int port = Integer.parseInt(args[2]);
    HttpServer server =
        HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
    route(server, "/offers/", id -> catalog.offer(id).map(o -> o.name() + " for " + o.price()));
    route(server, "/rankings/", id -> catalog.ranking(id).map(names -> String.join("\n", names)));
    server.start();
  }

  private static void route(HttpServer server, String prefix, Page page) {
    server.createContext(
        prefix,
        exchange -> {
          try {
            long id = Long.parseLong(exchange.getRequestURI().getPath().substring(prefix.length()));
            Optional<String> text = page.render(id);
            respond(exchange, text.isPresent() ? 200 : 404, text.orElse("not found"));
          } catch (NumberFormatException e) {
            respond(exchange, 404, "not found");
          } catch (SQLException | RuntimeException e) {
            System.err.println(e);
            respond(exchange, 500, "failed");
          }
        });
  }

  private static void respond(HttpExchange exchange, int status, String text) throws IOException {
    try (exchange) {
      byte[] body = (text + "\n").getBytes(UTF_8);
      exchange.getResponseHeaders().set("Content-Type", "text/plain; charset=utf-8");
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
    }
  }
}
