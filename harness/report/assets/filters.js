// Filters and folds for the overview and the comparisons, which come ready in the page.

import { idsOf } from './data.js';
import { $, $$ } from './dom.js';
import { wordMatcher } from './text.js';

const MAX_UNFOLDED_ROWS = 8;

/** A case's row has `data-name` and `data-state`. The view has a search box, and perhaps a menu of states. */
export function enableFilters(view) {
  const [search, menu] = [$('input[type=search]', view), $('select.states', view)];
  const groups = $$('tbody[data-group]', view);
  const apply = () => {
    const matches = wordMatcher(search.value);
    const wanted = menu?.value.split(' ').filter(Boolean) ?? [];
    const filtering = search.value.trim() !== '' || wanted.length > 0;
    const withFinding = filterFindings(view, matches, search.value.trim() !== '');
    for (const row of $$('[data-name]', view)) {
      const { name, state } = row.dataset;
      const inState = !wanted.length || state.split(' ').some((one) => wanted.includes(one));
      row.hidden = !(inState && (matches(name) || withFinding.has(name)));
    }
    for (const group of groups) {
      group.hidden = !$('[data-name]:not([hidden])', group);
      if (filtering) setFolded(group, false);
    }
    $('.no-match', view).hidden = !filtering || Boolean($('tr[data-name]:not([hidden])', view));
  };
  search?.addEventListener('input', apply);
  menu?.addEventListener('change', apply);

  for (const [at, group] of groups.entries()) {
    setFolded(group, at > 0 && group.rows.length > MAX_UNFOLDED_ROWS && !$('.lead', group));
    $('button', group).onclick = () => setFolded(group, !group.classList.contains('folded'));
  }
}

/** Hides the findings and other causes that do not match, and gives the cases in which the rest do. */
function filterFindings(view, matches, unfold) {
  const parts = (link) => new URLSearchParams(link.hash.slice(1));
  const found = new Set();
  for (const item of $$('.cause:has(a), .shared tbody tr', view)) {
    const links = $$('a', item);
    const cases = links
      .map(parts)
      .filter((own) => matches(`${links[0].textContent} ${idsOf(own.get('finding'))} ${own.get('case')}`))
      .map((own) => own.get('case'));
    for (const name of cases) found.add(name);
    item.hidden = !cases.length;
    if (unfold && cases.length) item.closest('details')?.setAttribute('open', '');
  }
  for (const section of $$('section:has(.cause, .shared)', view)) {
    section.hidden = !$(':is(.cause, .shared tbody tr):not([hidden])', section);
  }
  return found;
}

function setFolded(group, folded) {
  group.classList.toggle('folded', folded);
  $('button', group).ariaExpanded = !folded;
}
