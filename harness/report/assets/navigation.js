// Shows the view that the address names.

import { addressOf, currentAddress, updateAddress } from './address.js';
import { caseView } from './case.js';
import { CASES, INDEX } from './data.js';
import { $, $$, fill, h } from './dom.js';
import { missingNotice, warning } from './widgets.js';

const caseHolder = $('#case');
const comparisons = $$('.comparison');
const scrollPositions = new Map();
let shownView = null;
let visits = 0;

const comparisonOf = (before, after) =>
  comparisons.find(({ dataset }) => dataset.before === before && dataset.after === after);
const pairAddress = ({ dataset }) => ({ compare: dataset.before, with: dataset.after });

export async function navigate() {
  const address = currentAddress();
  const visit = ++visits;
  const { ready, content, onShown } = await viewOf(address).catch((error) => ({
    content: warning(`This case could not be shown: ${error}`),
  }));
  if (visit !== visits) return;

  const focused = document.activeElement;
  if (shownView && shownView !== caseHolder) scrollPositions.set(shownView, { top: scrollY, focus: focused });
  const view = ready ?? fill(caseHolder, content);
  shownView = view;
  $('#inspector').hidden = true;
  for (const other of $$('.view')) other.classList.toggle('shown', other === view);
  for (const tab of $$('[data-tab]')) tab.ariaCurrent = view.matches(tab.dataset.tab);
  const subject = comparisons.includes(view) ? $('h1', view).textContent : address.case;
  document.title = [subject, INDEX.title].filter(Boolean).join(' · ');
  rememberPair(view, address);
  onShown?.();

  const { top = 0, focus = view } = scrollPositions.get(view) ?? {};
  scrollTo(0, top);
  // Each arrow key in a menu of pairs shows another view, whose menu must take the next.
  ((focused.matches('select.pairs') && $('select.pairs', view)) || focus).focus({ preventScroll: true });
  const linked = !$('.missing', view) && $$('.linked', view).at(-1);
  if (linked && linked.getBoundingClientRect().top > innerHeight * 0.6) linked.scrollIntoView();
}

/** A view that is `ready` in the page, or the `content` of one and what to do once it is shown. */
async function viewOf(address) {
  const missing = (what) => ({
    content: [missingNotice(`This report has no ${what}.`), h('a', { href: '#' }, 'Go to its first page')],
  });
  if (address.case) return CASES.has(address.case) ? caseView(address) : missing(`case called ${address.case}`);
  if (address.finding) return missing(`finding ${address.finding}`);
  if (!address.compare) return { ready: $('#overview') ?? comparisons[0] };
  const firstFrom = comparisons.find(({ dataset }) => ['1', dataset.before].includes(address.compare));
  const ready = address.with ? comparisonOf(address.compare, address.with) : firstFrom;
  return ready ? { ready } : missing(`comparison of ${address.compare} with ${address.with ?? 'another side'}`);
}

/** The comparison's tab leads back to the pair that was last looked at. */
function rememberPair(view, address) {
  const comparison = comparisons.includes(view) ? view : comparisonOf(address.from, address.on);
  if (comparison) $('[data-tab=".comparison"]').href = addressOf(pairAddress(comparison));
  if (comparison === view && address.compare) updateAddress(pairAddress(view));
}
