package io.github.sluice.sluice;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.ToNumberPolicy;
import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.NoRouteToHostException;
import java.net.ProtocolException;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.Locale;

/**
 * Carries one call at a time, whose bodies are lines of JSON. The JDK's clients give no response before their
 * request has ended, so this speaks HTTP itself.
 */
final class Connection {
  static final Gson JSON = new GsonBuilder().setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
      .setObjectToNumberStrategy(ToNumberPolicy.LONG_OR_DOUBLE).disableHtmlEscaping().create();
  static final String LAST_CHUNK = "0\r\n\r\n";

  private final SocketChannel channel = SocketChannel.open();
  private final InputStream in;
  private boolean headed;
  private boolean ended;
  private boolean reusable = true;
  /** The length of the answer, or -1 if it comes in chunks. */
  private int length;
  private final ByteArrayOutputStream text = new ByteArrayOutputStream();

  Connection(String host, int port, int timeoutMillis) throws IOException {
    try {
      channel.socket().connect(new InetSocketAddress(host, port), timeoutMillis);
      channel.socket().setSoTimeout(timeoutMillis);
      channel.socket().setTcpNoDelay(true);
      in = new BufferedInputStream(channel.socket().getInputStream());
    } catch (SocketTimeoutException | NoRouteToHostException | UnknownHostException e) {
      close();
      // Callers know by this type that Sluice has seen nothing.
      throw new ConnectException(e.toString());
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  static String chunk(Object line) {
    String json = JSON.toJson(line) + "\n";
    return Integer.toHexString(json.getBytes(UTF_8).length) + "\r\n" + json + "\r\n";
  }

  void begin(String request) throws IOException {
    headed = false;
    ended = false;
    text.reset();
    write(request);
  }

  void write(String more) throws IOException {
    channel.write(ByteBuffer.wrap(more.getBytes(UTF_8)));
  }

  /** Returns the answer's next line that is not a heartbeat. Sluice says no more until that has had its reply. */
  JsonObject hear() throws IOException {
    String line = "";
    while (!ended && (line.isBlank() || !line.endsWith("\n"))) {
      advance();
      line = text.toString(UTF_8);
    }
    text.reset();
    JsonObject answer;
    try {
      answer = JSON.fromJson(line.isBlank() ? "?" : line, JsonObject.class);
    } catch (JsonParseException e) {
      throw new ProtocolException("the answer is not Sluice's");
    }
    if (answer.has("detail")) {
      throw new SluiceException(answer.get("status").getAsInt(), answer.get("detail").getAsString());
    }
    return answer;
  }

  void drain() throws IOException {
    while (!ended) {
      advance();
    }
  }

  /** Reads the rest of the last answer, and reports whether Sluice has left the connection open. */
  boolean isReady() throws IOException {
    drain();
    channel.configureBlocking(false);
    boolean quiet = channel.read(ByteBuffer.allocate(1)) == 0;
    channel.configureBlocking(true);
    return quiet && reusable;
  }

  void close() {
    try {
      channel.close();
    } catch (IOException e) {
      // It is of no more use either way.
    }
  }

  private void advance() throws IOException {
    try {
      if (!headed) {
        readHead();
      }
      int size = length < 0 ? Integer.parseInt(readLine(), 16) : length;
      text.write(in.readNBytes(size));
      if (length < 0) {
        readLine();
      }
      ended = length >= 0 || size == 0;
    } catch (IllegalArgumentException e) {
      throw new ProtocolException("the answer is not Sluice's");
    }
  }

  private void readHead() throws IOException {
    headed = true;
    length = -1;
    for (String line = readLine(); !line.isEmpty(); line = readLine()) {
      String header = line.toLowerCase(Locale.ROOT);
      reusable &= !"connection: close".equals(header);
      if (header.startsWith("content-length:")) {
        length = Integer.parseInt(header.substring(header.indexOf(':') + 1).strip());
      }
    }
  }

  private String readLine() throws IOException {
    var line = new StringBuilder();
    for (int next = in.read(); next != '\n'; next = in.read()) {
      if (next < 0) {
        throw new EOFException("Sluice has closed the connection");
      }
      line.append((char) next);
    }
    return line.toString().strip();
  }
}
