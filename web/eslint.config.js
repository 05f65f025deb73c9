// Run from the repository's root, so that it covers tests/ too: `python build.py lint`.

import js from "@eslint/js";
import { createNodeResolver, importX } from "eslint-plugin-import-x";
import globals from "globals";

/** The folders of web/, lowest first. One imports only from lower rows, and from itself. */
const LAYERS = [
  ["common"],
  ["executor/gpu", "executor/plan"],
  ["executor/run"],
  ["loader", "generate"],
  ["bridge"],
  ["python", "plan"],
  ["api"],
];

const zones = LAYERS.flatMap((row, height) =>
  row.map((folder) => ({
    target: folder,
    from: ".",
    except: [folder, ...LAYERS.slice(0, height).flat(), "node_modules"],
    message: `web/${folder} may import only the folders before it in web/eslint.config.js.`,
  })),
);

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
  {
    files: ["web/**"],
    plugins: { "import-x": importX },
    settings: { "import-x/resolver-next": [createNodeResolver()] },
    rules: {
      "import-x/no-restricted-paths": ["error", { basePath: import.meta.dirname, zones }],
      "import-x/no-cycle": ["error", { ignoreExternal: true }],
    },
  },
  { files: ["tests/**", "**/*.mjs"], languageOptions: { globals: globals.node } },
];
