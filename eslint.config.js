import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target', '**/node_modules'] },
  js.configs.recommended,
  { files: ['src/**/*.js'], languageOptions: { globals: globals.browser } },
  // Browser tests hand functions to the page.
  { ignores: ['src/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
