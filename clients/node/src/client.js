import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Call, Endpoint, PAUSE_MS, SluiceError } from "./wire.js";

/** Sluice remembers an Idempotency-Key for twice as long as this. */
const RETRY_FOR_MS = 1_800_000;
/** Retries come before a pause ends, so that no caller has to find out whether Sluice is back. */
const RETRY_EVERY_MS = PAUSE_MS / 2;
/** The backlog's bytes. Late reports may fill only a part, so that a flood of requests loses no charge. */
const MAX_BACKLOG = 40 << 20;
const MAX_LATE = 32 << 20;
const CALL_OVERHEAD = 512;

/**
 * A claim asks for tokens from one bucket. Give the key, or else the caller's own api_key or token.
 * @typedef {{rule: string, key?: string, cost?: number, api_key?: string, token?: string, plan?: string,
 *   billing_start?: string, zone?: string, leave?: string, share_by?: string}} Claim
 */

/**
 * A decision is Sluice's answer. retry_after_ms is null if no wait will help.
 * @typedef {{allowed: boolean, remaining: number, retry_after_ms: number | null, degraded: boolean, unavailable: boolean,
 *   headers: Record<string, string>, results: Record<string, any>[], permit?: string}} Decision
 */

/** @typedef {{path: string, body: string, headers?: Record<string, string>, made: number, sent?: boolean}} Pending */

const admitted = () => ({ allowed: true, remaining: 0, retry_after_ms: 0, degraded: true, unavailable: false, headers: {}, results: [] });
const unavailable = () => ({ ...admitted(), allowed: false, retry_after_ms: 1000, unavailable: true, headers: { "Retry-After": "1" } });

/** @param {string} verb @param {object} body @returns {Pending} */
function pendingOf(verb, body) {
  const headers = ["take", "peek", "release"].includes(verb) ? undefined : { "Idempotency-Key": randomUUID() };
  return { path: "/v1/" + verb, body: JSON.stringify(body), headers, made: performance.now() };
}

/** @typedef {{endpoint: Endpoint, reportLate: (body: object) => void}} Internals */
/** @type {WeakMap<Client, Internals>} */
export const internals = new WeakMap();

/** Client calls the decision service. Each method takes one claim or several. */
export class Client {
  #endpoint;
  /** @type {Pending[]} */
  #backlog = [];
  #backlogSize = 0;
  #lost = 0;

  /** @param {string} url @param {import("./wire.js").Options} [options] */
  constructor(url, options = {}) {
    this.#endpoint = new Endpoint(url, options);
    internals.set(this, { endpoint: this.#endpoint, reportLate: (body) => this.#queue(pendingOf("late/admit", body)) });
  }

  /** Spends the cost of every claim, or of none. @param {Claim | Claim[]} claims @param {{ttl?: string}} [options] */
  take(claims, { ttl } = {}) {
    return this.#run("take", { claims: [claims].flat(), ttl });
  }

  /** Says what a take would answer, and spends nothing. @param {Claim | Claim[]} claims */
  peek(claims) {
    return this.#run("peek", { claims: [claims].flat() });
  }

  /** Spends each claim's cost, even into debt. @param {Claim | Claim[]} claims */
  charge(claims) {
    return this.#run("charge", { claims: [claims].flat() });
  }

  /** Gives each claim's cost back. @param {Claim | Claim[]} claims */
  refund(claims) {
    return this.#run("refund", { claims: [claims].flat() });
  }

  /**
   * Takes, and frees any slots once work has ended. It calls work after a refusal too.
   * @template T
   * @param {Claim | Claim[]} claims @param {(decision: Decision) => T | Promise<T>} work @param {{ttl?: string}} [options]
   * @returns {Promise<T>}
   */
  async hold(claims, work, options) {
    const decision = await this.take(claims, options);
    try {
      return await work(decision);
    } finally {
      if (decision.permit) {
        await this.#run("release", { permit: decision.permit });
      }
    }
  }

  /** @param {string} verb @param {object} body @returns {Promise<Decision>} */
  async #run(verb, body) {
    const retried = verb !== "take" && verb !== "peek";
    const pending = pendingOf(verb, body);
    const answer = this.#endpoint.paused ? undefined : await this.#send(pending);
    if (retried && (!answer || answer.unavailable)) {
      this.#queue(pending);
    } else if (!answer && verb === "take" && !pending.sent && !this.#endpoint.refuseWhenDown) {
      this.#queue(pendingOf("late/take", body));
    }
    return answer ?? (retried || this.#endpoint.refuseWhenDown ? unavailable() : admitted());
  }

  /** @param {Pending} pending */
  #queue(pending) {
    const size = this.#backlogSize + pending.body.length + CALL_OVERHEAD;
    if (size <= (pending.path.includes("/late/") ? MAX_LATE : MAX_BACKLOG)) {
      this.#backlogSize = size;
      if (this.#backlog.push(pending) === 1) {
        void this.#retry();
      }
    } else if (Number.isInteger(Math.log2(++this.#lost))) {
      console.error(`${this.#lost} calls are lost so far, since too many await Sluice`);
    }
  }

  /** @param {Pending} pending @returns {Promise<Decision | undefined>} */
  async #send(pending) {
    const { path, body, headers } = pending;
    const call = new Call(this.#endpoint, path, headers);
    call.request.end(body);
    try {
      await call.drain();
      return await call.hear();
    } catch (cause) {
      if (cause instanceof SluiceError) {
        throw cause;
      }
      pending.sent = call.sent;
      return this.#endpoint.isDownAfter(cause) ? undefined : unavailable();
    }
  }

  async #retry() {
    for (; this.#backlog.length > 0; this.#backlog.shift()) {
      const pending = this.#backlog[0];
      try {
        for (let answer; !(answer = await this.#send(pending)) || answer.unavailable; await sleep(RETRY_EVERY_MS, undefined, { ref: false })) {
          if (performance.now() - pending.made > RETRY_FOR_MS) {
            throw new Error("Sluice has not answered for too long");
          }
        }
      } catch (cause) {
        console.error(`a call of ${pending.path} is lost: ${cause}`);
      }
      this.#backlogSize -= pending.body.length + CALL_OVERHEAD;
    }
  }
}
