/** Requests for one file: its headers, redirects and retries. No error shows a secret. */

import { OnnxideError } from "../common/errors.js";

/** @typedef {Record<string, string>} HeaderValues */

export const RETRIES = 4;
/** A refusal by CORS looks just like a dropped connection, and should not take long to report. */
const RETRIES_UNANSWERED = 2;
const FIRST_PAUSE_MS = 300;
const LONGEST_PAUSE_MS = 60_000;
const MOST_REDIRECTS = 20;
const TEMPORARY = (/** @type {number} */ status) =>
  status === 408 || status === 429 || (status >= 500 && status !== 501 && status !== 505);

/** The server did not answer, or said to come back later. A kept copy may stand in. */
export class Unavailable extends OnnxideError {
  /** @param {string} message */
  constructor(message) {
    super("load", message);
  }
}

/**
 * The `headers` option as plain data, with names in lower case.
 * @param {unknown} given
 * @returns {HeaderValues | undefined}
 */
export function checkHeaders(given) {
  if (given == null) return undefined;
  try {
    const pairs = Symbol.iterator in Object(given) ? given : Object.entries(given);
    const listed = [.../** @type {Iterable<[string, string]>} */ (pairs)];
    if (typeof given === "object" && listed.every(([, value]) => typeof value === "string"))
      return Object.fromEntries(new Headers(listed));
  } catch {
    // Its message quotes the value.
  }
  const rule = "headers must map header names to strings of Latin-1, each on one line";
  throw new OnnxideError("input", rule);
}

export class Remote {
  #headers;

  /**
   * @param {URL} url
   * @param {string} name What errors call it.
   * @param {{signal?: AbortSignal, headers?: unknown}} options
   */
  constructor(url, name, { signal, headers }) {
    this.url = new URL(url);
    this.name = name;
    this.signal = signal;
    this.#headers = checkHeaders(headers) ?? {};
    if (url.username || url.password) {
      // `fetch` refuses such a URL. This is what curl and wget make of it.
      this.#headers.authorization ??= `Basic ${btoa(unescape(`${url.username}:${url.password}`))}`;
      this.url.username = this.url.password = "";
    }
  }

  /**
   * One attempt, whatever its status.
   * @param {RequestInit & {headers?: HeaderValues}} init
   */
  async fetch({ signal = this.signal, headers, ...init }) {
    /** @param {URL} url @param {HeaderValues} own @param {RequestRedirect} redirect */
    const send = (url, own, redirect) =>
      fetch(url, { ...init, signal, redirect, headers: { ...own, ...headers } });
    // `fetch` drops Authorization when a redirect leaves the origin, but sends any other header on.
    const { authorization, ...others } = this.#headers;
    const names = Object.keys(others);
    let { url } = this;
    for (let hops = 0; names.length && url.origin === this.url.origin; hops++) {
      if (hops > MOST_REDIRECTS) throw new OnnxideError("load", `${this.name} redirects in a loop`);
      let response = await send(url, this.#headers, "manual");
      let next =
        response.status >= 300 && response.status < 400 && response.headers.get("location");
      if (response.type === "opaqueredirect") {
        // A browser hides where it leads. Find out without them.
        response = await send(url, authorization ? { authorization } : {}, "follow");
        if (response.ok && new URL(response.url).origin !== url.origin) return response;
        if (!response.redirected) {
          discard(response);
          throw new OnnxideError(
            "load",
            `${this.name} redirects, and a browser would send the header ${names.join(", ")} ` +
              "wherever that leads. Give the final address, or use the header Authorization",
          );
        }
        next = response.url;
      }
      if (!next) return response;
      discard(response);
      url = new URL(next, url);
    }
    return send(url, url.origin === this.url.origin ? this.#headers : {}, "follow");
  }

  /**
   * A good response, after as many attempts as it takes, or an error that says what was wrong.
   * @param {RequestInit & {headers?: HeaderValues}} init
   * @param {number} [patience] How often to try again when no answer comes at all.
   */
  async get(init, patience = RETRIES_UNANSWERED) {
    const { name } = this;
    for (let attempt = 0; ; attempt++) {
      let response;
      try {
        response = await this.fetch(init);
      } catch (error) {
        this.signal?.throwIfAborted();
        if (error instanceof OnnxideError) throw error;
        if (attempt >= patience || !this.url.protocol.startsWith("http")) {
          const sent = Object.keys(this.#headers).length ? " with these headers" : "";
          const causes = `the server is unreachable, or does not allow this origin${sent} (CORS)`;
          throw new Unavailable(`could not fetch ${name}: ${causes}. ${reason(error)}`);
        }
        await this.pause(attempt);
        continue;
      }
      if (response.ok) return response;
      discard(response);
      if (!TEMPORARY(response.status)) throw this.#refusal(response.status);
      const asked = retryAfter(response.headers);
      if (attempt >= RETRIES || asked > LONGEST_PAUSE_MS) {
        const times = attempt ? `, after ${attempt + 1} attempts` : "";
        const wait = asked ? `, and asks for a wait of ${Math.ceil(asked / 1000)} s` : "";
        const answer = `the server answered HTTP ${response.status}${times}${wait}`;
        throw new Unavailable(`${name} could not be fetched: ${answer}`);
      }
      await this.pause(attempt, asked);
    }
  }

  /** Back off, by a random amount so that visitors do not return together. @param {number} attempt */
  async pause(attempt, least = 0) {
    const { signal } = this;
    signal?.throwIfAborted();
    const time = Math.max(least, FIRST_PAUSE_MS * 2 ** attempt * (0.75 + Math.random() / 2));
    await new Promise((resolve) => {
      const end = () => (
        clearTimeout(timer),
        signal?.removeEventListener("abort", end),
        resolve(0)
      );
      const timer = setTimeout(end, time);
      signal?.addEventListener("abort", end);
    });
    signal?.throwIfAborted();
  }

  /** @param {number} status */
  #refusal(status) {
    const answer = `the server answered HTTP ${status}`;
    let problem = `${status === 404 ? "was not found" : "could not be fetched"}: ${answer}`;
    if (status === 401 || status === 403) {
      let advice = "For a private or gated model, give a token in the option headers";
      if (Object.keys(this.#headers).length)
        advice = "The credentials that were sent may be wrong, or not cover this model";
      else if (this.url.search) advice += "; a signed URL may have expired";
      const typo = "A hub gives this answer for a mistyped name too";
      problem = `needs permission, or does not exist: ${answer}. ${advice}. ${typo}`;
    }
    return new OnnxideError("load", `${this.name} ${problem}`);
  }
}

/** In milliseconds. The header is a number of seconds or a date. @param {Headers} headers */
function retryAfter(headers) {
  const value = headers.get("retry-after") ?? "";
  if (/^[\d.]+$/.test(value)) return Number(value) * 1000 || 0;
  const now = Date.parse(headers.get("date") ?? "") || Date.now();
  return Math.max(Date.parse(value) - now, 0) || 0;
}

/** @param {Response} response */
export function discard(response) {
  response.body?.cancel().catch(() => {});
}

/** What the platform says went wrong, less any URL that it quotes. @param {any} error */
export function reason(error) {
  const code = error?.cause?.code ? ` (${error.cause.code})` : "";
  return `${error?.message ?? error}${code}`.replace(/\S*:\/\/\S*/g, "the URL");
}
