// Light or dark: the system's choice until the reader makes one, which the browser then keeps.

import { $ } from './dom.js';

const STORAGE_KEY = 'ir-harness-dark-media';
const darkStyle = $('#dark');

/** A sandboxed frame, as some CI servers use, throws on any use of storage. */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // The choice then lasts until the page is closed.
  }
}

export function restoreTheme() {
  withStorage((storage) => (darkStyle.media = storage.getItem(STORAGE_KEY) ?? darkStyle.media));
}

export function switchTheme() {
  darkStyle.media = matchMedia(darkStyle.media).matches ? 'not all' : 'screen';
  withStorage((storage) => storage.setItem(STORAGE_KEY, darkStyle.media));
}
