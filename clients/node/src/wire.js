import http from "node:http";

/** After a failure, calls do not wait for Sluice for this long. */
export const PAUSE_MS = 1000;

/** Sluice has rejected the call itself, as for an unknown rule or a bad API key. */
export class SluiceError extends Error {
  /** @param {number} code @param {string} detail */
  constructor(code, detail) {
    super(`Sluice answered ${code}: ${detail}`);
    // Express would give an error's `status` to the client.
    this.code = code;
    this.detail = detail;
  }
}

export class Silence extends Error {}

/**
 * @typedef {object} Options
 * @property {string} [token] The decision service's token.
 * @property {number} [timeoutMs] How long Sluice may be silent. The default is 250.
 * @property {boolean} [refuseWhenDown]
 */

/** Endpoint holds the connections, and remembers that Sluice is down. */
export class Endpoint {
  #pausedUntil = 0;

  /** @param {string} url @param {Options} options */
  constructor(url, { token, timeoutMs = 250, refuseWhenDown = false }) {
    const parts = URL.canParse(url) ? new URL(url) : undefined;
    if (parts?.protocol !== "http:" || parts.pathname !== "/" || parts.username) {
      throw new TypeError("the URL must be that of the decisions listener, as in http://127.0.0.1:8081");
    }
    this.timeoutMs = timeoutMs;
    this.refuseWhenDown = refuseWhenDown;
    this.target = { host: parts.hostname.replace(/^\[|\]$/g, ""), port: parts.port, method: "POST", agent: new http.Agent({ keepAlive: true }) };
    /** @type {Record<string, string>} */
    this.headers = { "Sluice-Heartbeat": String(Math.round(timeoutMs)) };
    if (token) {
      http.validateHeaderValue("Sluice-Token", (this.headers["Sluice-Token"] = token.trim()));
    }
  }

  get paused() {
    return performance.now() < this.#pausedUntil;
  }

  /**
   * Reports whether a failure means that Sluice is down, and then pauses. A lack of connections does not, since a flood can bring that about.
   * @param {any} cause
   */
  isDownAfter(cause) {
    if (["ECONNRESET", "EPIPE", "EMFILE", "ENFILE"].includes(cause.code)) {
      return false;
    }
    if (!this.paused) {
      console.warn(`Sluice does not answer: ${cause}`);
    }
    this.#pausedUntil = performance.now() + PAUSE_MS;
    return true;
  }
}

/** Call is one request to Sluice. Both its bodies are lines of JSON. */
export class Call {
  /** A call that was sent may have run, even if it got no answer. */
  sent = false;
  #text = "";
  #ended = false;
  /** @type {Error | undefined} */
  #failure;
  /** @type {() => void} */
  #wake = () => {};
  #timeoutMs;

  /** @param {Endpoint} endpoint @param {string} path @param {Record<string, string>} [headers] */
  constructor(endpoint, path, headers) {
    this.#timeoutMs = endpoint.timeoutMs;
    const fail = (/** @type {Error} */ failure) => {
      this.#failure ??= failure;
      this.#wake();
    };
    this.request = http.request({ ...endpoint.target, path, headers: { ...endpoint.headers, ...headers } }, (response) => {
      response.setEncoding("utf8").on("error", fail);
      response.on("data", (text) => {
        this.#text = (this.#text + text).trimStart();
        this.#wake();
      });
      response.on("end", () => {
        this.#ended = true;
        this.#wake();
      });
    });
    this.request.on("error", fail);
    // On a new connection, the call leaves only once it has connected.
    this.request.once("socket", (socket) => {
      this.sent = !socket.pending;
      if (socket.pending) {
        socket.once("connect", () => {
          this.sent = true;
          this.#wake();
        });
      }
    });
  }

  /** @param {object} line */
  say(line) {
    this.request.write(JSON.stringify(line) + "\n");
  }

  /** Returns the answer's next line that is not a heartbeat. @returns {Promise<any>} */
  async hear() {
    while (!this.#ended && !this.#text.includes("\n")) {
      await this.#more();
    }
    const [line, ...rest] = this.#text.split("\n");
    this.#text = rest.join("\n").trimStart();
    const answer = JSON.parse(line);
    if ("detail" in answer) {
      this.request.destroy();
      throw new SluiceError(answer.status, answer.detail);
    }
    return answer;
  }

  async drain() {
    while (!this.#ended) {
      await this.#more();
    }
  }

  /** @returns {Promise<void>} */
  #more() {
    return new Promise((resolve, reject) => {
      if (this.#failure) {
        return reject(this.#failure);
      }
      let woken = false;
      // Timers run before sockets are read, so an answer that came while the loop was busy gets one more turn.
      const timer = setTimeout(() => setImmediate(() => woken || this.request.destroy(new Silence("it has been silent for the timeout"))), this.#timeoutMs);
      this.#wake = () => {
        woken = true;
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
