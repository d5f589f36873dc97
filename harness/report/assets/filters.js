// Filters and folds for the tables that come ready in the page.

import { $, $$ } from './dom.js';
import { wordMatcher } from './text.js';

const MAX_UNFOLDED_ROWS = 8;

/** Rows have `data-name` and `data-state`; the view has a search box, and perhaps a menu of states. */
export function enableFilters(view) {
  const [search, menu] = [$('input[type=search]', view), $('select.states', view)];
  const groups = $$('tbody[data-group]', view);
  const apply = () => {
    const matches = wordMatcher(search.value);
    const wanted = menu?.value.split(' ').filter(Boolean) ?? [];
    const filtering = search.value.trim() !== '' || wanted.length > 0;
    const rows = $$('[data-name]', view);
    for (const row of rows) {
      const states = row.dataset.state?.split(' ');
      const inState = !wanted.length || !states || states.some((state) => wanted.includes(state));
      row.hidden = !(inState && matches(row.dataset.name));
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
    setFolded(group, at > 0 && group.rows.length > MAX_UNFOLDED_ROWS);
    $('button', group).onclick = () => setFolded(group, !group.classList.contains('folded'));
  }
}

function setFolded(group, folded) {
  group.classList.toggle('folded', folded);
  $('button', group).ariaExpanded = !folded;
}
