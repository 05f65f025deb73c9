// Run from the repository's root, so that it covers tests/ too: `python build.py lint`.

import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist/", ".build/", "**/node_modules/", "**/.*/"] },
  js.configs.recommended,
  {
    languageOptions: {
      globals: {
        ...globals.browser,
        ...globals.worker,
        process: "readonly",
      },
    },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-eval": "error",
      "no-new-func": "error",
      "no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
  { files: ["tests/**", "**/*.mjs"], languageOptions: { globals: globals.node } },
];
