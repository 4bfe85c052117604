package io.github.sluice.sluice;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.ConnectException;
import java.net.SocketTimeoutException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;

/** Lets the rules file decide each request. The request's attribute {@code sluice} is then an {@link Admission}. */
public final class SluiceFilter implements Filter {
  private static final Ruling ADMITTED_WHILE_DOWN = new Ruling(true, 0, null, List.of(), null, null, null);
  private static final Ruling UNAVAILABLE = new Ruling(false, 503,
      "{\"title\":\"Service Unavailable\",\"status\":503,\"detail\":\"The rate limit cannot be checked just now\"}",
      List.of(List.of("Content-Type", "application/problem+json"), List.of("Retry-After", "1")), null, null, null);

  private final SluiceClient client;
  private final Endpoint endpoint;

  /** What Sluice has said of a request that it has admitted. */
  public record Admission(boolean degraded, Map<String, String> identity) { }

  record Ruling(boolean allowed, int status, String body, List<List<String>> headers, Map<String, String> identity, List<String> report, List<String> hide) { }

  /** tell is null unless Sluice is to hear of the request's end. */
  private record Outcome(Ruling ruling, Consumer<Map<String, Object>> tell) { }

  public SluiceFilter(SluiceClient client) {
    this.client = client;
    endpoint = client.endpoint;
  }

  @Override
  public void doFilter(ServletRequest req, ServletResponse res, FilterChain chain) throws IOException, ServletException {
    if (req.getDispatcherType() != DispatcherType.REQUEST || !(req instanceof HttpServletRequest http && res instanceof HttpServletResponse response)) {
      chain.doFilter(req, res);
      return;
    }
    var request = new RereadRequest(http);
    Outcome outcome = admit(request);
    Ruling ruling = outcome.ruling();
    ruling.headers().forEach(pair -> response.addHeader(pair.get(0), pair.get(1)));
    if (!ruling.allowed()) {
      response.setStatus(ruling.status());
      response.getOutputStream().write(Objects.toString(ruling.body(), "").getBytes(UTF_8));
      return;
    }
    request.setAttribute("sluice", new Admission(ruling == ADMITTED_WHILE_DOWN, Objects.requireNonNullElse(ruling.identity(), Map.of())));
    if (outcome.tell() == null) {
      chain.doFilter(request.forApplication(), response);
      return;
    }
    var watched = new WatchedResponse(response, ruling, outcome.tell());
    boolean returned = false;
    try {
      chain.doFilter(request.forApplication(), watched);
      returned = true;
    } finally {
      if (returned && request.isAsyncStarted()) {
        request.getAsyncContext().addListener(watched);
      } else {
        watched.end(returned || response.isCommitted() ? response.getStatus() : 500);
      }
    }
  }

  private Outcome admit(RereadRequest request) throws ServletException {
    Ruling ruling = endpoint.refuseWhenDown ? UNAVAILABLE : ADMITTED_WHILE_DOWN;
    if (endpoint.isPaused()) {
      return unseen(ruling, request);
    }
    Connection connection = null;
    boolean kept = false;
    JsonObject line = null;
    try {
      connection = endpoint.begin("/v1/admit", "", describe(request), false);
      for (line = connection.hear(); line.has("read"); line = connection.hear()) {
        // A slow upload can break the call, and must not pass for an outage.
        ruling = UNAVAILABLE;
        connection.write(Connection.chunk(request.nextPiece()));
      }
      ruling = Connection.JSON.fromJson(line, Ruling.class);
      if (ruling.report() == null) {
        connection.write(Connection.LAST_CHUNK);
        endpoint.idle.push(connection);
      }
      kept = true;
    } catch (IOException e) {
      if (line == null && !endpoint.isDownAfter(e)) {
        ruling = UNAVAILABLE;
      } else if (e instanceof ConnectException) {
        return unseen(ruling, request);
      }
    } finally {
      if (connection != null && !kept) {
        connection.close();
      }
    }
    Connection waiting = connection;
    return new Outcome(ruling, ruling.report() == null ? null : ending -> tell(waiting, ending));
  }

  private Outcome unseen(Ruling ruling, HttpServletRequest request) {
    Map<String, Object> described = describe(request);
    return new Outcome(ruling, ending -> client.reportLate("admit", Map.of("request", described, "response", ending)));
  }

  private void tell(Connection connection, Map<String, Object> ending) {
    try {
      connection.write(Connection.chunk(ending) + Connection.LAST_CHUNK);
      if (!endpoint.isPaused()) {
        connection.drain();
        endpoint.idle.push(connection);
        return;
      }
    } catch (SocketTimeoutException e) {
      endpoint.isDownAfter(e);
    } catch (IOException e) {
      // The replica that held the slots has gone.
    }
    connection.close();
  }

  private static Map<String, Object> describe(HttpServletRequest request) {
    var headers = new ArrayList<List<String>>();
    for (String name : Collections.list(request.getHeaderNames())) {
      Collections.list(request.getHeaders(name)).forEach(value -> headers.add(List.of(name, value)));
    }
    boolean unsized = request.getHeader("Transfer-Encoding") != null || !request.getProtocol().startsWith("HTTP/1");
    String query = request.getQueryString();
    return Map.of("method", request.getMethod(), "target", request.getRequestURI() + (query == null ? "" : "?" + query),
        "peer", Objects.toString(request.getRemoteAddr(), ""), "headers", headers, "length", Math.max(request.getContentLengthLong(), unsized ? -1 : 0));
  }
}
