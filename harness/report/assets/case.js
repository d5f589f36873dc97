// The page of one case on one side (`on`), compared with another (`from`).

import { addressOf, currentAddress, updateAddress } from './address.js';
import { CASES, INDEX, SIDES, dropPrototype, unpack } from './data.js';
import { $, h } from './dom.js';
import { inspectOp } from './inspector.js';
import { linkedOps, loadPrograms } from './pairing.js';
import { PANELS } from './panels/index.js';
import { number, percent, plural, quantity, signed, size } from './text.js';
import { mark, missingNotice, warning } from './widgets.js';

/** Gives the page's `content`, and `onShown` to be called once that is in the document. */
export async function caseView(asked) {
  const record = await unpack(CASES.get(asked.case));
  [record.sides, record.results].forEach(dropPrototype);
  const { on, diff } = chooseSides(record, asked);
  const pair = { on, from: diff?.before };
  const [before, after] = [diff && record.sides[diff.before], record.sides[on]];
  const paired = diff?.findings.length ? await loadPrograms(record, pair, diff.pairs) : undefined;
  const program = paired?.only(1) ?? (after?.program && (await loadPrograms(record, pair)));
  const programs = paired ?? program;
  const [missing, address] = checkLink(asked, pair, diff, programs);
  const result = record.results[on];
  const view = { address, record, on, before, after, diff, program, paired, result, tests: result?.tests ?? [] };

  const sections = Object.entries(PANELS)
    .map(([title, panel]) => [title, panel(view)])
    .filter(([, body]) => body && body.length !== 0)
    .map(([title, body]) => {
      const name = title.toLowerCase().replaceAll(' ', '-');
      return h(`section.${name}.${name === address.show ? 'linked' : ''}`, { tabindex: -1 }, h('h2', title), body);
    });
  const noSection = address.show && !sections.some((section) => section.matches('.linked'));
  // A failed test with words of its own goes before the findings, which may then explain it.
  const urgent = (section) => Boolean($('.test.urgent', section));
  sections.sort((a, b) => urgent(b) - urgent(a));

  const jump = (section) => {
    const onclick = () => {
      updateAddress({ show: section.classList[0] });
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    };
    const trouble = $('.mark.failed, .mark.broken', section);
    return h('button.link', { onclick }, section.firstChild.textContent, trouble && [' ', trouble.cloneNode(true)]);
  };
  const content = [
    caseHeading(address.case, record),
    missing && missingNotice(missing),
    noSection && missingNotice(`This case has no section called ${address.show}.`),
    h('div.toolbar.sides', sideTabs(address.case, record, pair), diff && comparedWith(address.case, record, diff)),
    SIDES.get(on).replayed &&
      h(
        'p.notice',
        mark('replayed'),
        ' Replayed from a recording: nothing was compiled or run, and it cannot be accepted.',
      ),
    record.problems.map(warning),
    program && totalsView(after.totals, before?.totals),
    sections.length > 2 &&
      h('nav.contents', { 'aria-label': 'Sections' }, sections.map(jump), h('span.quiet', !INDEX.home && address.case)),
    sections,
  ];
  const ops = programs && linkedOps(programs, address);
  return { content, onShown: () => ops && inspectOp(programs, ops) };
}

/** The side and the diff that the address asks for. One that names only a finding gets a pair that has it. */
function chooseSides(record, { on, from, finding }) {
  const fitting = record.diffs.filter(({ before, after }) => (on ?? after) === after && (from ?? before) === before);
  const best = fitting.filter(({ findings }) => !finding || findings.some(({ id }) => id === finding));
  const diff =
    best.find(({ after }) => after === (on ?? record.first)) ?? ((finding || from) && (best[0] ?? fitting[0]));
  if (diff) return { on: diff.after, diff };
  const side = record.tabs.includes(on) ? on : record.first;
  return { on: side, diff: record.diffs.find(({ after }) => after === side) };
}

/** What the address names that is not there, in words, and the address without it. */
function checkLink(address, { on, from }, diff, programs) {
  const { finding, place, op, was } = address;
  const shown = `This is ${[from, on].filter(Boolean).join(' → ')}.`;
  const keep = (parts) => ({ case: address.case, ...parts });
  if ((address.on ?? on) !== on) return [`This case has nothing from ${address.on}. ${shown}`, keep()];
  if ((address.from ?? from) !== from) return [`This case has no comparison with ${address.from}. ${shown}`, keep()];
  const places = diff?.findings.find(({ id }) => id === finding)?.places;
  if (finding && !places) return [`There is no finding ${finding} here. ${shown}`, keep({ finding })];
  if (places && place && !places[Number(place) - 1]) {
    return [`Finding ${finding} has no place ${place}. This is the first of ${places.length}.`, keep({ finding })];
  }
  if ((op ?? was) && !(programs && linkedOps(programs, address)))
    return [`There is no op #${op ?? was} here.`, keep({ finding, place })];
  return [null, address];
}

function caseHeading(name, record) {
  const names = [...CASES.keys()];
  const neighbour = (step, key, text) => {
    const other = names[names.indexOf(name) + step];
    const { on, from } = currentAddress();
    return (
      other !== undefined && h('a', { href: addressOf({ case: other, on, from }), 'data-key': key, title: other }, text)
    );
  };
  return h(
    'header.heading',
    h('div', h('h1', name), record.call && h('code.quiet', record.call)),
    h('nav', { 'aria-label': 'Cases' }, neighbour(-1, '[', '← Previous case'), neighbour(1, ']', 'Next case →')),
  );
}

function sideTabs(name, record, { on, from }) {
  const compared = (side) => record.diffs.some(({ before, after }) => before === from && after === side);
  const tab = (side) =>
    h(
      'a',
      { href: addressOf({ case: name, on: side, from: compared(side) ? from : null }), 'aria-current': side === on },
      SIDES.get(side).label,
      record.results[side]?.states.map(mark),
    );
  return (
    record.tabs.length + record.diffs.length + Object.keys(record.results).length > 1 &&
    h('nav.tabs', record.tabs.map(tab))
  );
}

function comparedWith(name, record, diff) {
  const diffs = record.diffs.filter(({ after }) => after === diff.after);
  const onchange = ({ target }) => (location.hash = addressOf({ case: name, on: diff.after, from: target.value }));
  const option = ({ before, findings }) =>
    h(
      'option',
      { value: before, selected: before === diff.before },
      `${SIDES.get(before).label}: ${plural(findings.length, 'finding')}`,
    );
  if (diffs.length === 1) return h('span', `compared with ${SIDES.get(diff.before).label}`);
  return h('label', 'compared with ', h('select.pairs', { onchange }, diffs.map(option)));
}

function totalsView(now, was) {
  const total = ([key, title]) => {
    const format = key.includes('bytes') ? size : key.includes('flops') ? quantity : number;
    const difference = was ? now[key] - was[key] : 0;
    const share = difference !== 0 && was[key] > 0 && ` (${percent(Math.abs(difference / was[key]))})`;
    return h(
      'div',
      h('dt', title),
      h('dd', format(now[key]), difference !== 0 && h('span.differs', signed(difference, format), share)),
    );
  };
  return h('dl.totals', INDEX.totals.filter(([key]) => now[key] || was?.[key]).map(total));
}
