// Light or dark.

import { $ } from './dom.js';

export function switchTheme() {
  const dark = $('#dark');
  dark.media = matchMedia(dark.media).matches ? 'not all' : 'all';
}
