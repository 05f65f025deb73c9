// Long work on a page's main thread stops now and then, so that the page can paint and respond.

const LONGEST_TASK_MS = 8;
let resumed = 0;
/** @type {MessageChannel | undefined} */
let channel;
/** @type {Promise<void> | undefined} */
let pause;

/**
 * Await this between the steps of such work. It gives a promise only when a break is due.
 * @returns {Promise<void> | undefined}
 */
export function takeBreak() {
  if (!globalThis.document || performance.now() - resumed < LONGEST_TASK_MS) return;
  return nextTask().then(() => void (resumed = performance.now()));
}

/** Resolves once the tasks that are waiting have had their turn. */
export function nextTask() {
  // A hidden tab slows timers down, and `scheduler.yield` goes before the page's own tasks.
  const { port1, port2 } = (channel ??= new MessageChannel());
  return (pause ??= new Promise((resolve) => {
    port2.postMessage(0);
    port1.onmessage = () => {
      pause = undefined;
      resolve();
    };
  }));
}
