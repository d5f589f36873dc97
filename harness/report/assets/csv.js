// Saving the sign-off table as CSV.

import { SIDES } from './data.js';
import { $, $$, save } from './dom.js';

/** The rows that the filter shows, with exact figures. */
export function saveCsv(view) {
  const { run, before, after } = view.dataset;
  const titles = $$('th[data-total]', view).flatMap(({ dataset }) => [
    `${dataset.total} before`,
    `${dataset.total} after`,
  ]);
  const rows = $$('tr[data-name]:not([hidden])', view).map((row) => [
    row.dataset.name,
    ...[before, after].map((side) => SIDES.get(side).label),
    row.dataset.state,
    [textOf('.why', row), textOf('.lead', row)].filter(Boolean).join(': '),
    ...$$('td[data-values]', row).flatMap((cell) => JSON.parse(cell.dataset.values)),
    $('.unchecked', row).textContent.trim(),
  ]);
  const table = [['case', 'before', 'after', 'verdict', 'why', ...titles, 'not checked'], ...rows];
  const parts = ['sign-off', run, before, 'to', after, $('input[type=search]', view).value.trim()];
  const name = parts
    .filter(Boolean)
    .join('_')
    .replace(/[^\p{L}\p{N}_.=-]+/gu, '-');
  save(
    `${name.slice(0, 200)}.csv`,
    'text/csv',
    `\ufeff${table.map((row) => `${row.map(csvField).join(',')}\r\n`).join('')}`,
  );
}

function textOf(selector, row) {
  return $$(selector, row)
    .map((part) => part.textContent)
    .join('; ');
}

function csvField(value) {
  if (typeof value !== 'string') return value ?? '';
  // A spreadsheet would run a cell that starts like a formula.
  return `"${value.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
}
