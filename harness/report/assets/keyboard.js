// Keyboard shortcuts.

import { $, visible } from './dom.js';
import { closeInspector } from './inspector.js';

function stepFocus(direction) {
  const stops = visible('[data-step]');
  const here = document.activeElement;
  const onward = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (direction < 0) stops.reverse();
  stops.find((stop) => here.compareDocumentPosition(stop) & onward)?.focus();
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || $('#keys').open) return;
  const typing = event.target.matches('input:not([type=checkbox]), select');
  if (event.key === 'Escape') return typing ? event.target.blur() : closeInspector();
  if (typing) return;
  // Any control with `data-key` is pressed by that key; the finding that holds the focus goes first.
  const controls = visible('[data-key]').filter(({ dataset }) => dataset.key === event.key);
  const finding = event.target.closest('.finding');
  const control = controls.find((one) => finding?.contains(one)) ?? controls[0];
  if (control) control.click();
  else if (event.key === 'j' || event.key === 'k') stepFocus(event.key === 'j' ? 1 : -1);
  else if (event.key === '/') visible('input[type=search]')[0]?.focus();
  else return;
  event.preventDefault();
}
