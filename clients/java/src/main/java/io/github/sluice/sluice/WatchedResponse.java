package io.github.sluice.sluice;

import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.WriteListener;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/** Tells Sluice how a response has ended, before the client has all of it. */
final class WatchedResponse extends HttpServletResponseWrapper implements AsyncListener {
  private final SluiceFilter.Ruling ruling;
  private final Consumer<Map<String, Object>> tell;
  private final Map<String, String> hidden = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private final AtomicBoolean ended = new AtomicBoolean();
  private volatile boolean left;
  private long length = Long.MAX_VALUE;
  private long written;

  WatchedResponse(HttpServletResponse response, SluiceFilter.Ruling ruling, Consumer<Map<String, Object>> tell) {
    super(response);
    this.ruling = ruling;
    this.tell = tell;
  }

  void end(int status) {
    if (ended.getAndSet(true)) {
      return;
    }
    // Sluice has named no headers if it has not seen the request.
    Collection<String> names = ruling.report() == null ? getHeaderNames() : ruling.report();
    List<List<String>> headers = names.stream().distinct().filter(name -> hidden.containsKey(name) || containsHeader(name))
        .map(name -> List.of(name, Objects.toString(hidden.getOrDefault(name, getHeader(name)), ""))).toList();
    tell.accept(Map.of("status", status, "headers", headers, "left", left));
  }

  /** Notes a header, and reports whether the client may see it. */
  private boolean shows(String name, String value) {
    if (value != null && "Content-Length".equalsIgnoreCase(name)) {
      length = Long.parseLong(value);
    }
    boolean hides = value != null && Objects.requireNonNullElse(ruling.hide(), List.<String>of()).stream().anyMatch(one -> one.equalsIgnoreCase(name));
    if (hides) {
      hidden.put(name, value);
    }
    return !hides;
  }

  @Override
  public void setHeader(String name, String value) {
    if (shows(name, value)) {
      super.setHeader(name, value);
    }
  }

  @Override
  public void addHeader(String name, String value) {
    if (shows(name, value)) {
      super.addHeader(name, value);
    }
  }

  @Override
  public void setIntHeader(String name, int value) {
    setHeader(name, Integer.toString(value));
  }

  @Override
  public void addIntHeader(String name, int value) {
    addHeader(name, Integer.toString(value));
  }

  @Override
  public void setContentLength(int bytes) {
    setContentLengthLong(bytes);
  }

  @Override
  public void setContentLengthLong(long bytes) {
    length = bytes < 0 ? Long.MAX_VALUE : bytes;
    super.setContentLengthLong(bytes);
  }

  @Override
  public void flushBuffer() throws IOException {
    sending(0, super::flushBuffer);
  }

  private interface Sending {
    void run() throws IOException;
  }

  private void sending(int bytes, Sending send) throws IOException {
    written += bytes;
    if (written >= length || getStatus() == SC_NO_CONTENT || getStatus() == SC_NOT_MODIFIED) {
      end(getStatus());
    }
    try {
      send.run();
    } catch (IOException e) {
      left = true;
      throw e;
    }
  }

  @Override
  public ServletOutputStream getOutputStream() throws IOException {
    ServletOutputStream out = super.getOutputStream();
    return new ServletOutputStream() {
      @Override
      public void write(int next) throws IOException {
        sending(1, () -> out.write(next));
      }

      @Override
      public void write(byte[] from, int offset, int count) throws IOException {
        sending(count, () -> out.write(from, offset, count));
      }

      @Override
      public void flush() throws IOException {
        sending(0, out::flush);
      }

      @Override
      public void close() throws IOException {
        end(getStatus());
        out.close();
      }

      @Override
      public boolean isReady() {
        return out.isReady();
      }

      @Override
      public void setWriteListener(WriteListener listener) {
        out.setWriteListener(listener);
      }
    };
  }

  @Override
  public void onComplete(AsyncEvent event) {
    end(getStatus());
  }

  @Override
  public void onError(AsyncEvent event) {
    left |= event.getThrowable() instanceof IOException;
  }

  @Override
  public void onTimeout(AsyncEvent event) {
    // The container answers, and then completes the request.
  }

  @Override
  public void onStartAsync(AsyncEvent event) {
    event.getAsyncContext().addListener(this);
  }
}
