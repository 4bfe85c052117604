package io.github.sluice.sluice;

import static java.lang.System.Logger.Level.ERROR;

import com.google.gson.JsonParser;
import java.io.IOException;
import java.net.ConnectException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Calls the decision service. Threads can share one. */
public final class SluiceClient implements AutoCloseable {
  /** Sluice remembers an Idempotency-Key for twice as long as this. */
  private static final Duration RETRY_FOR = Duration.ofMinutes(30);
  /** Retries come before a pause ends, so that no caller has to find out whether Sluice is back. */
  private static final Duration RETRY_EVERY = Endpoint.PAUSE.dividedBy(2);
  /** The backlog's bytes. Late reports may fill only a part, so that a flood of requests loses no charge. */
  private static final int MAX_BACKLOG = 40 << 20;
  private static final int MAX_LATE = 32 << 20;
  private static final int CALL_OVERHEAD = 512;

  final Endpoint endpoint;
  private final AtomicLong backlogSize = new AtomicLong();
  private final AtomicLong lost = new AtomicLong();
  private final ThreadPoolExecutor retries = new ThreadPoolExecutor(0, 1, 1, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), work -> {
    var thread = new Thread(work, "sluice-retries");
    thread.setDaemon(true);
    return thread;
  });

  /** Has a timeout of 250 ms, and admits while Sluice is down. The token may be null. */
  public SluiceClient(String url, String token) {
    this(url, token, Duration.ofMillis(250), false);
  }

  public SluiceClient(String url, String token, Duration timeout, boolean refuseWhenDown) {
    endpoint = new Endpoint(url, token, timeout, refuseWhenDown);
  }

  /** Spends the cost of every claim, or of none. */
  public Decision take(Claim... claims) {
    return ask("/v1/take", Map.of("claims", fieldsOf(claims)));
  }

  /** Says what a take would answer, and spends nothing. */
  public Decision peek(Claim... claims) {
    return ask("/v1/peek", Map.of("claims", fieldsOf(claims)));
  }

  /** Spends each claim's cost, even into debt. */
  public Decision charge(Claim... claims) {
    return deliver("/v1/charge", newKey(), Map.of("claims", fieldsOf(claims)));
  }

  /** Gives each claim's cost back. */
  public Decision refund(Claim... claims) {
    return deliver("/v1/refund", newKey(), Map.of("claims", fieldsOf(claims)));
  }

  /** Takes, and holds any slots until the result is closed, or for a minute. */
  public Hold hold(Claim... claims) {
    return new Hold(take(claims));
  }

  /** Takes, and holds any slots until the result is closed, or for the ttl. */
  public Hold hold(Duration ttl, Claim... claims) {
    return new Hold(ask("/v1/take", Map.of("claims", fieldsOf(claims), "ttl", ttl.toMillis() + "ms")));
  }

  /** A take, for try-with-resources. It may have been refused. */
  public final class Hold implements AutoCloseable {
    private final Decision decision;

    private Hold(Decision decision) {
      this.decision = decision;
    }

    public Decision decision() {
      return decision;
    }

    @Override
    public void close() {
      if (decision.permit() != null) {
        deliver("/v1/release", "", Map.of("permit", decision.permit()));
      }
    }
  }

  /** Closes the idle connections. Calls that await a retry are still tried while the process lives. */
  @Override
  public void close() {
    retries.shutdown();
    for (Connection connection = endpoint.idle.poll(); connection != null; connection = endpoint.idle.poll()) {
      connection.close();
    }
  }

  private static Object fieldsOf(Claim... claims) {
    return Arrays.stream(claims).map(claim -> claim.fields).toList();
  }

  private static String newKey() {
    return "Idempotency-Key: " + UUID.randomUUID() + "\r\n";
  }

  private Decision ask(String path, Object body) {
    try {
      if (!endpoint.isPaused()) {
        return exchange(path, "", body);
      }
    } catch (IOException e) {
      if (!endpoint.isDownAfter(e)) {
        return Decision.UNAVAILABLE;
      }
      // A call that was sent may have run, even if it got no answer.
      if (!(e instanceof ConnectException) && !endpoint.refuseWhenDown) {
        return Decision.ADMITTED_WHILE_DOWN;
      }
    }
    if (!endpoint.refuseWhenDown && "/v1/take".equals(path)) {
      reportLate("take", body);
    }
    return endpoint.refuseWhenDown ? Decision.UNAVAILABLE : Decision.ADMITTED_WHILE_DOWN;
  }

  /** Has Sluice count a request that it has not seen, once it is back. */
  void reportLate(String verb, Object body) {
    queue("/v1/late/" + verb, newKey(), body, MAX_LATE);
  }

  private Decision deliver(String path, String headers, Object body) {
    Decision answer = endpoint.isPaused() ? null : send(path, headers, body);
    if (answer == null || answer.unavailable()) {
      queue(path, headers, body, MAX_BACKLOG);
    }
    return answer == null ? Decision.UNAVAILABLE : answer;
  }

  private void queue(String path, String headers, Object body, int most) {
    // Text takes less room than objects do.
    String json = Connection.JSON.toJson(body);
    long size = json.length() + CALL_OVERHEAD;
    long made = System.nanoTime();
    try {
      if (backlogSize.addAndGet(size) <= most) {
        retries.execute(() -> {
          retry(path, headers, JsonParser.parseString(json), made);
          backlogSize.addAndGet(-size);
        });
        return;
      }
    } catch (RejectedExecutionException e) {
      // The client is closed.
    }
    backlogSize.addAndGet(-size);
    long count = lost.incrementAndGet();
    if (Long.bitCount(count) == 1) {
      Endpoint.LOG.log(ERROR, "{0} calls are lost so far, since too many await Sluice", count);
    }
  }

  private void retry(String path, String headers, Object body, long made) {
    try {
      for (; System.nanoTime() - made < RETRY_FOR.toNanos(); Thread.sleep(RETRY_EVERY.toMillis())) {
        Decision answer = send(path, headers, body);
        if (answer != null && !answer.unavailable()) {
          return;
        }
      }
      Endpoint.LOG.log(ERROR, "a call of {0} is lost, since Sluice has not answered for too long", path);
    } catch (SluiceException | InterruptedException e) {
      Endpoint.LOG.log(ERROR, "a call of {0} is lost: {1}", path, e.toString());
    }
  }

  /** Returns null if Sluice is down. */
  private Decision send(String path, String headers, Object body) {
    try {
      return exchange(path, headers, body);
    } catch (IOException e) {
      return endpoint.isDownAfter(e) ? null : Decision.UNAVAILABLE;
    }
  }

  private Decision exchange(String path, String headers, Object body) throws IOException {
    Connection connection = null;
    try {
      connection = endpoint.begin(path, headers, body, true);
      Decision answer = Connection.JSON.fromJson(connection.hear(), Decision.class);
      endpoint.idle.push(connection);
      connection = null;
      return answer;
    } finally {
      if (connection != null) {
        connection.close();
      }
    }
  }
}
