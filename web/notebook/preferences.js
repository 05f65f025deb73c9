// Settings that are not worth an error when the browser forbids storage.

export const preferences = {
  /** @param {"theme" | "last"} name */
  get(name) {
    try {
      return localStorage.getItem(`onnxide-${name}`);
    } catch {
      return null;
    }
  },

  /**
   * @param {"theme" | "last"} name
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
