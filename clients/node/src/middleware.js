import { once } from "node:events";

import { internals } from "./client.js";
import { Call, Silence, SluiceError } from "./wire.js";

/** A handler keeps its slots for this long after its client has left. */
const LINGER_MS = 30_000;

/** @typedef {{degraded: boolean, identity: Record<string, string>}} Admission */
/** @typedef {import("node:http").IncomingMessage & {originalUrl?: string, sluice?: Admission}} Request */
/** @typedef {import("node:http").ServerResponse} Response */
/** @typedef {import("./wire.js").Endpoint} Endpoint */
/**
 * @typedef {{allowed: boolean, degraded?: boolean, status?: number, body?: string, headers: string[][],
 *   identity?: Record<string, string>, report?: string[], hide?: string[]}} Ruling
 */

/** @type {Ruling} */
const UNAVAILABLE = {
  allowed: false,
  status: 503,
  headers: [["Content-Type", "application/problem+json"], ["Retry-After", "1"]],
  body: '{"title":"Service Unavailable","status":503,"detail":"The rate limit cannot be checked just now"}',
};

/**
 * Returns an Express middleware that lets the rules file decide each request. It sets req.sluice.
 * @param {import("./client.js").Client} client
 * @returns {(req: Request, res: Response, next: (error?: unknown) => void) => void}
 */
export function middleware(client) {
  const parts = internals.get(client);
  if (!parts) {
    throw new TypeError("the middleware needs a Client");
  }
  return (req, res, next) => {
    admit(parts, req, res).then((ruling) => {
      for (const [name, value] of ruling.headers) {
        res.appendHeader(name, value);
      }
      if (ruling.allowed) {
        req.sluice = { degraded: ruling.degraded ?? false, identity: ruling.identity ?? {} };
        next();
      } else {
        res.statusCode = ruling.status ?? 429;
        res.end(ruling.body);
        req.resume();
      }
    }).catch(next);
  };
}

/** @param {import("./client.js").Internals} parts @param {Request} req @param {Response} res @returns {Promise<Ruling>} */
async function admit({ endpoint, reportLate }, req, res) {
  const whenDown = endpoint.refuseWhenDown ? UNAVAILABLE : { allowed: true, degraded: true, headers: [] };
  // A pipelined request waits for its turn. Until then it would hold a connection, and could not tell that its client had left.
  if (!res.socket) {
    await once(res, "socket");
  }
  const length = req.headers["transfer-encoding"] ? -1 : Math.min(Number(req.headers["content-length"] ?? 0), Number.MAX_SAFE_INTEGER);
  const request = { method: req.method, target: req.originalUrl ?? req.url, peer: req.socket.remoteAddress, headers: pairs(req.rawHeaders), length };
  const unseen = () => {
    if (whenDown.allowed) {
      res.once("close", () => {
        const headers = Object.entries(res.getHeaders()).map(([name, value]) => [name, String(value)]);
        reportLate({ request, response: { status: res.statusCode, headers, left: !res.writableFinished } });
      });
    }
    return whenDown;
  };
  if (req.socket.destroyed || endpoint.paused) {
    return req.socket.destroyed ? UNAVAILABLE : unseen();
  }
  const call = new Call(endpoint, "/v1/admit");
  const hangUp = () => call.request.destroy();
  /** @type {Buffer[]} */
  const read = [];
  let line;
  res.once("close", hangUp);
  try {
    call.say(request);
    while ((line = await call.hear()).read) {
      call.say(await nextPiece(req, read));
    }
  } catch (cause) {
    hangUp();
    if (cause instanceof SluiceError) {
      throw cause;
    }
    // A client can break the call by leaving or by a slow upload, which must not pass for an outage.
    if (line?.read || req.socket.destroyed || !endpoint.isDownAfter(cause)) {
      return UNAVAILABLE;
    }
    return call.sent ? whenDown : unseen();
  } finally {
    res.off("close", hangUp);
    putBack(req, read);
  }
  if (line.report) {
    watch(endpoint, call, line, res);
  } else {
    call.request.end();
  }
  return line;
}

/** @template T @param {T[]} flat */
function pairs(flat) {
  return flat.flatMap((name, i) => (i % 2 ? [] : [[name, flat[i + 1]]]));
}

/** @param {Request} req @param {Buffer[]} read */
async function nextPiece(req, read) {
  if (req.readableEnded) {
    throw new SluiceError(500, "a rule reads the body, so the middleware must come before any body parser");
  }
  while (!req.complete && req.readableLength === 0 && !req.destroyed) {
    await new Promise((resolve) => {
      const done = () => resolve(req.off("readable", done).off("close", done));
      req.on("readable", done).on("close", done);
    });
  }
  if (!req.complete && req.destroyed) {
    throw new Error("the client has left");
  }
  const piece = req.readableLength > 0 ? req.read() : Buffer.alloc(0);
  read.push(piece);
  // A stream that is left empty would end before the application could read it.
  if (req.complete) {
    putBack(req, read);
  }
  return { body: piece.toString("base64"), more: !req.complete };
}

/** @param {Request} req @param {Buffer[]} read */
function putBack(req, read) {
  if (read.length > 0) {
    req.unshift(Buffer.concat(read.splice(0)));
  }
}

/**
 * Tells Sluice how the response has ended, before the client has all of it.
 * @param {Endpoint} endpoint @param {Call} call @param {Ruling} ruling @param {Response} res
 */
function watch(endpoint, call, { report = [], hide = [] }, res) {
  const { writeHead, write, end } = res;
  /** @type {Map<string, string>} */
  const reported = new Map();
  const takeHeaders = () => {
    for (const name of report.filter((wanted) => res.hasHeader(wanted))) {
      reported.set(name, String(res.getHeader(name)));
    }
    hide.forEach((name) => res.headersSent || res.removeHeader(name));
  };
  /** @type {Promise<void> | undefined} */
  let told;
  const tell = async (status = res.statusCode) => {
    takeHeaders();
    call.request.end(JSON.stringify({ status, headers: [...reported], left: res.destroyed }) + "\n");
    const heard = call.drain().catch((cause) => void (cause instanceof Silence && endpoint.isDownAfter(cause)));
    await (endpoint.paused || heard);
  };
  res.writeHead = (/** @type {number} */ status, /** @type {any[]} */ ...rest) => {
    const given = rest.find((argument) => typeof argument === "object") ?? {};
    if (Array.isArray(given)) {
      pairs(given.flat()).forEach(([name, value]) => res.appendHeader(name, value));
    } else {
      Object.entries(given).forEach(([name, value]) => res.setHeader(name, value));
    }
    takeHeaders();
    return Reflect.apply(writeHead, res, typeof rest[0] === "string" ? [status, rest[0]] : [status]);
  };
  /** The head is fixed at once, so that no later handler can change it. @param {Function} send @param {any[]} rest */
  const sendLast = (send, rest) => {
    if (!res.headersSent) {
      res.writeHead(res.statusCode);
    }
    (told ??= tell()).then(() => res.writableEnded || Reflect.apply(send, res, rest)).catch((error) => res.destroy(error));
  };
  let written = 0;
  res.write = (/** @type {any[]} */ ...rest) => {
    written += lengthOf(rest);
    if (!told && !(written >= Number(res.getHeader("Content-Length")))) {
      return Reflect.apply(write, res, rest);
    }
    sendLast(write, rest);
    return !res.destroyed;
  };
  res.end = (/** @type {any[]} */ ...rest) => {
    if (!res.headersSent && !res.hasHeader("Content-Length") && !res.hasHeader("Transfer-Encoding") && lengthOf(rest) > 0) {
      res.setHeader("Content-Length", lengthOf(rest));
    }
    sendLast(end, rest);
    return res;
  };
  res.once("close", () => {
    if (res.headersSent) {
      told ??= tell();
    } else if (!told) {
      setTimeout(() => (told ??= tell(499)), LINGER_MS).unref();
    }
  });
}

/** @param {any[]} args Those of write or end. */
function lengthOf([data, encoding]) {
  return typeof data === "string" ? Buffer.byteLength(data, typeof encoding === "string" ? /** @type {BufferEncoding} */ (encoding) : undefined) : (data?.byteLength ?? 0);
}
