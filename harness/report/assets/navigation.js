// Shows the view that the address names.

import { currentAddress } from './address.js';
import { caseView } from './case.js';
import { CASES, INDEX } from './data.js';
import { $, $$, fill, h } from './dom.js';
import { closeInspector } from './inspector.js';

const caseHolder = $('#case');
const scrollPositions = new Map();
let shownView = null;
let visits = 0;

export async function navigate() {
  const address = currentAddress();
  const visit = ++visits;
  const comparisons = $$('.comparison');
  let view = $('#overview') ?? comparisons[0];
  if (address.case) {
    const missing = h('p.empty', `This report has no case called ${address.case}.`);
    const failed = (error) => h('p.notice.problem', `This case could not be shown: ${error}`);
    const content = CASES.has(address.case) ? await caseView(address).catch(failed) : missing;
    if (visit !== visits) return;
    view = fill(caseHolder, content);
  } else if (address.compare) {
    const chosen = ({ dataset }) => dataset.before === address.compare && dataset.after === address.with;
    view = comparisons.find(chosen) ?? comparisons[0] ?? view;
  }

  closeInspector();
  if (shownView && shownView !== caseHolder) {
    scrollPositions.set(shownView, { top: scrollY, focus: document.activeElement });
  }
  for (const other of $$('.view')) other.classList.toggle('shown', other === view);
  for (const tab of $$('[data-tab]')) tab.ariaCurrent = view.matches(tab.dataset.tab);
  document.title = [address.case, INDEX.title].filter(Boolean).join(' · ');
  shownView = view;
  const { top = 0, focus = view } = scrollPositions.get(view) ?? {};
  scrollTo(0, top);
  focus.focus({ preventScroll: true });
  const linked = $('.linked', view);
  if (linked && linked.getBoundingClientRect().top > innerHeight * 0.6) linked.scrollIntoView();
}
