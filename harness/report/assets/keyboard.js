// Keyboard shortcuts. `j` and `k` stop at `data-step`, and a key presses the control with its `data-key`.

import { $, visible } from './dom.js';
import { closeInspector } from './inspector.js';

function stepFocus(direction, selector = '[data-step]') {
  const stops = visible(selector);
  const here = document.activeElement;
  const onward = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (direction < 0) stops.reverse();
  stops.find((stop) => here.compareDocumentPosition(stop) & onward)?.focus();
}

/** Of several controls: the one in the first of `holders` that has one, or else the first. */
function nearest(controls, ...holders) {
  return holders.map((holder) => controls.find((one) => holder?.contains(one))).find(Boolean) ?? controls[0];
}

/** Gives false for a key that the browser should handle. */
function press(key, target) {
  const searching = target.matches('input[type=search]');
  if (searching || target.matches('select')) {
    if (key === 'Escape') target.closest('section[tabindex], .view').focus({ preventScroll: true });
    else if (searching && ['Enter', 'ArrowDown'].includes(key)) stepFocus(1, '[data-step]:not(.group *)');
    else return false;
    return true;
  }
  const controls = visible('[data-key]').filter(({ dataset }) => dataset.key === key);
  if (controls.length) nearest(controls, target.closest('.finding'), $('.finding.current')).click();
  else if (key === 'Escape') closeInspector();
  else if (key === 'j' || key === 'k') stepFocus(key === 'j' ? 1 : -1);
  else if (key === '/') nearest(visible('input[type=search]'), target.closest('section'))?.focus();
  else return false;
  return true;
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || $('#keys').open) return;
  if (press(event.key, event.target)) event.preventDefault();
}
