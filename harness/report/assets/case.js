// The page of one case on one side (`on`), compared with another (`from`).

import { addressOf, currentAddress } from './address.js';
import { CASES, INDEX, SIDES, dropPrototype, loadPrograms, unpack } from './data.js';
import { $, h } from './dom.js';
import { PANELS } from './panels/index.js';
import { number, percent, plural, quantity, signed, size } from './text.js';
import { mark } from './widgets.js';

export async function caseView(address) {
  const record = await unpack(CASES.get(address.case));
  [record.sides, record.results].forEach(dropPrototype);
  const on = record.tabs.includes(address.on) ? address.on : record.first;
  const diffs = record.diffs.filter((diff) => diff.after === on);
  const diff = diffs.find((one) => one.before === address.from) ?? diffs[0];
  const [before, after] = [diff && record.sides[diff.before], record.sides[on]];
  const result = record.results[on];
  const program = after?.program && (await loadPrograms(record, [on]));
  const paired = diff?.findings.length ? await loadPrograms(record, [diff.before, on], diff.pairs) : undefined;
  const view = { address, record, on, before, after, diff, program, paired, result, tests: result?.tests ?? [] };

  const sections = Object.entries(PANELS)
    .map(([title, panel]) => [title, panel(view)])
    .filter(([, body]) => body && body.length !== 0)
    .map(([title, body]) => {
      const name = title.toLowerCase();
      return h(`section.${name}.${name === address.show ? 'linked' : ''}`, { tabindex: -1 }, h('h2', title), body);
    });
  // A failed test with words of its own goes before the findings, which may then explain it.
  const urgent = (section) => Boolean($('.test.urgent', section));
  sections.sort((a, b) => urgent(b) - urgent(a));

  const jump = (section) => {
    const onclick = () => {
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    };
    const trouble = $('.mark.failed, .mark.broken', section);
    return h('button.link', { onclick }, section.firstChild.textContent, trouble && [' ', trouble.cloneNode(true)]);
  };
  return [
    caseHeading(address.case, record),
    h('div.toolbar.sides', sideTabs(address.case, record, on), diff && comparedWith(address.case, diffs, diff)),
    SIDES.get(on).replayed &&
      h('p.notice', mark('replayed'), ' Replayed from a recording: nothing was compiled or run, and it cannot be accepted.'),
    record.problems.map((problem) => h('p.notice.problem', mark('warning'), ' ', problem)),
    program && totalsView(after.totals, before?.totals),
    sections.length > 2 && h('nav.contents', { 'aria-label': 'Sections' }, sections.map(jump), h('span.quiet', !INDEX.home && address.case)),
    sections,
  ];
}

function caseHeading(name, record) {
  const names = [...CASES.keys()];
  const neighbour = (step, key, text) => {
    const other = names[names.indexOf(name) + step];
    const { on, from } = currentAddress();
    return other !== undefined && h('a', { href: addressOf({ case: other, on, from }), 'data-key': key, title: other }, text);
  };
  return h(
    'header.heading',
    h('div', h('h1', name), record.call && h('code.quiet', record.call)),
    h('nav', { 'aria-label': 'Cases' }, neighbour(-1, '[', '← Previous case'), neighbour(1, ']', 'Next case →')),
  );
}

function sideTabs(name, record, on) {
  const tab = (side) =>
    h(
      'a',
      { href: addressOf({ case: name, on: side }), 'aria-current': side === on },
      SIDES.get(side).label,
      record.results[side]?.states.map(mark),
    );
  return record.tabs.length + record.diffs.length + Object.keys(record.results).length > 1 && h('nav.tabs', record.tabs.map(tab));
}

function comparedWith(name, diffs, diff) {
  const onchange = ({ target }) => (location.hash = addressOf({ case: name, on: diff.after, from: target.value }));
  const option = ({ before, findings }) =>
    h('option', { value: before, selected: before === diff.before }, `${SIDES.get(before).label}: ${plural(findings.length, 'finding')}`);
  if (diffs.length === 1) return h('span', `compared with ${SIDES.get(diff.before).label}`);
  return h('label', 'compared with ', h('select', { onchange }, diffs.map(option)));
}

function totalsView(now, was) {
  const total = ([key, title]) => {
    const format = key.includes('bytes') ? size : key.includes('flops') ? quantity : number;
    const difference = was ? now[key] - was[key] : 0;
    const share = difference !== 0 && was[key] > 0 && ` (${percent(Math.abs(difference / was[key]))})`;
    return h('div', h('dt', title), h('dd', format(now[key]), difference !== 0 && h('span.differs', signed(difference, format), share)));
  };
  return h('dl.totals', INDEX.totals.filter(([key]) => now[key] || was?.[key]).map(total));
}
