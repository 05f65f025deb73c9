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
  /** @type {string | null} */
  #url = null;
  #nextCheck = 0;
  #revoked = false;
  #usable = canReadBlobs();
  #onPoll;

  /** @param {() => void} onPoll Called whenever Python looks for a signal. */
  constructor(onPoll) {
    this.#onPoll = onPoll;
  }

  /** @param {string | null} url */
  watch(url) {
    this.#url = this.#usable ? url : null;
    this.#revoked = false;
    this.#nextCheck = performance.now() + MILLISECONDS_BETWEEN_CHECKS;
  }

  get 0() {
    this.#onPoll();
    if (!this.#url || performance.now() < this.#nextCheck) return 0;
    // Wait one more interval after the first sight: a cell that awaits is cancelled more cleanly.
    const signal = this.#revoked ? SIGINT : 0;
    this.#revoked ||= !isReadable(this.#url);
    this.#nextCheck = performance.now() + MILLISECONDS_BETWEEN_CHECKS;
    return signal;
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
