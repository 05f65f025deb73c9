// Settings that are not worth an error when the browser forbids storage.

/** @typedef {"theme" | "last" | `download-${string}`} Name */

export const preferences = {
  /** @param {Name} name */
  get(name) {
    try {
      return localStorage.getItem(`onnxide-${name}`);
    } catch {
      return null;
    }
  },

  /**
   * @param {Name} name
   * @param {string} value
   */
  set(name, value) {
    try {
      localStorage.setItem(`onnxide-${name}`, value);
    } catch {
      // It then lasts as long as the page.
    }
  },
};
