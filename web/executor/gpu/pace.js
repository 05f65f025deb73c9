// How much arithmetic one submit may hold. A system resets a GPU that is busy with one for about
// two seconds, so a device counts as slow until it has shown otherwise.

/** Under a second on an old integrated GPU. */
const FIRST_WORK = 2 ** 34;
const MOST_WORK = 2 ** 38;
/** Far below the watchdog, since one kernel may be many times slower than another. */
const TARGET_MS = 100;

export class Pace {
  /** Operations. It only rises. */
  work = FIRST_WORK;

  /** @param {GPUDevice} gpu */
  constructor(gpu) {
    this.gpu = gpu;
  }

  /**
   * Learn from work that has just been submitted. Whatever else the queue held counts as its
   * time, so the device is never taken for faster than it is.
   * @param {number} work @param {number} started When its first part was submitted.
   */
  observe(work, started) {
    if (this.work >= MOST_WORK) return;
    const learn = () => {
      // A coarse clock may not have moved.
      const shown = (work * TARGET_MS) / (performance.now() - started + 1);
      this.work = Math.max(this.work, Math.min(shown, MOST_WORK));
    };
    this.gpu.queue.onSubmittedWorkDone().then(learn, () => {});
  }
}
