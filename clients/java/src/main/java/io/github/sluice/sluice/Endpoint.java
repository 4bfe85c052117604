package io.github.sluice.sluice;

import java.io.IOException;
import java.net.ConnectException;
import java.net.ProtocolException;
import java.net.SocketTimeoutException;
import java.net.URI;
import java.time.Duration;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;

/** Holds the connections, and remembers that Sluice is down. */
final class Endpoint {
  /** After a failure, calls do not wait for Sluice for this long. */
  static final Duration PAUSE = Duration.ofSeconds(1);
  static final System.Logger LOG = System.getLogger("sluice");

  final boolean refuseWhenDown;
  final Deque<Connection> idle = new ConcurrentLinkedDeque<>();
  private final URI url;
  private final int timeoutMillis;
  private final String headers;
  private volatile long pausedUntil = System.nanoTime();

  Endpoint(String url, String token, Duration timeout, boolean refuseWhenDown) {
    this.url = URI.create(url);
    if (!"http".equals(this.url.getScheme()) || this.url.getHost() == null || this.url.getPath().length() > 1 || this.url.getUserInfo() != null) {
      throw new IllegalArgumentException("the URL must be that of the decisions listener, as in http://127.0.0.1:8081");
    }
    if (token != null && token.strip().chars().anyMatch(Character::isISOControl)) {
      throw new IllegalArgumentException("the token must be one line");
    }
    this.refuseWhenDown = refuseWhenDown;
    timeoutMillis = Math.toIntExact(Math.max(1, timeout.toMillis()));
    headers = "Host: " + this.url.getAuthority() + "\r\nSluice-Heartbeat: " + timeoutMillis + "\r\n"
        + (token == null ? "" : "Sluice-Token: " + token.strip() + "\r\n");
  }

  boolean isPaused() {
    return pausedUntil - System.nanoTime() > 0;
  }

  /** Reports whether a failure means that Sluice is down, and then pauses. A lack of connections does not, since a flood can bring that about. */
  boolean isDownAfter(IOException cause) {
    if (!(cause instanceof SocketTimeoutException || cause instanceof ConnectException || cause instanceof ProtocolException)) {
      return false;
    }
    if (!isPaused()) {
      LOG.log(System.Logger.Level.WARNING, "Sluice does not answer: {0}", cause.toString());
    }
    pausedUntil = System.nanoTime() + PAUSE.toNanos();
    return true;
  }

  /** Starts a call, whose body has some first line, and is left open unless it is whole. */
  Connection begin(String path, String moreHeaders, Object line, boolean whole) throws IOException {
    Connection connection = connection();
    try {
      connection.begin("POST " + path + " HTTP/1.1\r\n" + headers + moreHeaders + "Transfer-Encoding: chunked\r\n\r\n"
          + Connection.chunk(line) + (whole ? Connection.LAST_CHUNK : ""));
    } catch (IOException e) {
      connection.close();
      throw e;
    }
    return connection;
  }

  private Connection connection() throws IOException {
    for (Connection connection = idle.poll(); connection != null; connection = idle.poll()) {
      try {
        if (connection.isReady()) {
          return connection;
        }
      } catch (SocketTimeoutException e) {
        connection.close();
        throw e;
      } catch (IOException e) {
        // Sluice has closed it, and may well take a new one.
      }
      connection.close();
    }
    return new Connection(url.getHost(), url.getPort() < 0 ? 80 : url.getPort(), timeoutMillis);
  }
}
