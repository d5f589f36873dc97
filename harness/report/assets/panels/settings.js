// How the case was compiled: the settings that differ, then the others that were set.

import { SIDES } from '../data.js';
import { h } from '../dom.js';
import { plural } from '../text.js';
import { fold, sideBySide } from '../widgets.js';

export function settingsPanel({ after, diff, on }) {
  const tables = (diff?.settings ?? [after?.settings ?? {}]).map((table) => new Map(Object.entries(table)));
  const labels = [...(diff?.settings ? [diff.before] : []), on].map((name) => SIDES.get(name).label);
  const names = [...new Set(tables.flatMap((table) => [...table.keys()]))];
  const changed = names.filter((name) => tables[0].get(name) !== tables.at(-1).get(name));
  const kept = names.filter((name) => !changed.includes(name));
  const rows = (shown) => (table) => shown.map((name) => [name, table.get(name), table.get(name) ?? 'default']);
  const keptView = () => sideBySide(labels.slice(-1), tables.slice(-1), { Set: rows(kept) });
  const words = `${plural(kept.length, 'setting')} apart from the defaults`;
  const heading = h('span.says', words, tables.length > 1 && ', unchanged');
  return [
    changed.length > 0 && sideBySide(labels, tables, { Changed: rows(changed) }),
    kept.length > 0 && fold('.measurement', heading, keptView),
  ].filter(Boolean);
}
