const SIGINT = 2;
const MILLISECONDS_BETWEEN_CHECKS = 300;

/**
 * An interrupt buffer for Pyodide that needs no shared memory, and so no COOP or COEP headers.
 *
 * A worker in a busy loop receives no messages, but it can still make a synchronous request. The
 * page gives each run a blob URL and revokes it to say "stop". Python reads element 0 of this
 * object every few bytecodes, and now and then that read tries the URL.
 */
export class StopSignal {
  /** @type {Map<string, {url: string, sightings: number}>} By the scope of each running cell. */
  #watched = new Map();
  #nextCheck = 0;
  #usable = canReadBlobs();
  #onPoll;

  /** @param {() => void} onPoll Called whenever Python looks for a signal. */
  constructor(onPoll) {
    this.#onPoll = onPoll;
  }

  /**
   * @param {string} scope
   * @param {string} url
   */
  watch(scope, url) {
    if (this.#usable) this.#watched.set(scope, { url, sightings: 0 });
    this.#nextCheck = performance.now() + MILLISECONDS_BETWEEN_CHECKS;
  }

  /** @param {string} scope */
  disarm(scope) {
    this.#watched.delete(scope);
  }

  /**
   * Not at the first sight of a stop: a cell that awaits is cancelled more cleanly by then.
   * @param {string} scope
   */
  isStopped(scope) {
    return (this.#watched.get(scope)?.sightings ?? 0) > 1;
  }

  get 0() {
    this.#onPoll();
    if (!this.#watched.size || performance.now() < this.#nextCheck) return 0;
    for (const run of this.#watched.values()) run.sightings += Number(!isReadable(run.url));
    this.#nextCheck = performance.now() + MILLISECONDS_BETWEEN_CHECKS;
    return [...this.#watched.keys()].some((scope) => this.isStopped(scope)) ? SIGINT : 0;
  }

  set 0(_cleared) {
    // Python clears the signal after each read; there is nothing stored to clear.
  }
}

/** A host's content security policy may forbid it, which must not look like a stop. */
function canReadBlobs() {
  const url = URL.createObjectURL(new Blob());
  const readable = isReadable(url);
  URL.revokeObjectURL(url);
  return readable;
}

/** @param {string} url */
function isReadable(url) {
  const request = new XMLHttpRequest();
  try {
    request.open("GET", url, false);
    request.send();
    return true;
  } catch {
    return false;
  }
}
