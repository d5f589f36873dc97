// A case's findings, each opening into a drawing of one place at a time.

import { addressOf, currentAddress, updateAddress } from '../address.js';
import { INDEX, SIDES, idsOf } from '../data.js';
import { $, buttonProperties, fill, h } from '../dom.js';
import { drawing } from '../drawing.js';
import { closeInspector, listButton } from '../inspector.js';
import { kernelsView } from '../kernels.js';
import { groupBy } from '../math.js';
import { SIGNS, typeCounts } from '../ops.js';
import { distinct, opsByPlace } from '../pairing.js';
import { plural, wordMatcher } from '../text.js';
import { command, fold, paged, searchBox } from '../widgets.js';

/** For the kinds of finding that an op's type, shape and attributes do not show: what does. */
const DESCRIPTIONS = {
  outlining: (op) => `in ${op.calls || 'the main graph'}`,
  schedule: (op) => `at position ${op.index}`,
};

export function findingsPanel({ diff, paired, address }) {
  const notes = diff?.notes.map((note) => h('p.quiet.note', note));
  if (!paired) return diff && [h('p.empty', `The same program as in ${SIDES.get(diff.before).label}.`), notes];
  const opened = address.finding ?? diff.findings[0].id;
  const items = diff.findings.map((finding) => findingItem(finding, diff, paired, address, finding.id === opened));
  const none = h('p.empty', { hidden: true }, 'No finding matches.');
  const oninput = ({ target }) => {
    const matches = wordMatcher(target.value);
    diff.findings.forEach((finding, at) => (items[at].hidden = !matches(searchText(finding, paired))));
    none.hidden = items.some((item) => !item.hidden);
  };
  const search = items.length > 1 && h('div.toolbar', searchBox('Search findings: words, ids, ops', oninput));
  return [search, items, none, notes];
}

function searchText({ id, kind, severity, risk, summary, consequences, omitted, places }, programs) {
  const types = ({ before, after }) =>
    [before, after].map((indices, side) => indices.map((at) => programs.sides[side][at].type));
  const where = places.map((place) => [place.where, types(place)]);
  return [idsOf(id), kind, severity, risk, summary, consequences, omitted, where].flat(Infinity).join(' ');
}

/** Each list that was cut short, as in "a and 2 more", opens to show the rest. */
function sentence(text, omitted) {
  const [phrase, rest] = omitted.find(([cut]) => text.includes(cut)) ?? [];
  if (!phrase) return text;
  const more = h('span.omitted', { hidden: true }, ` (${rest.join(', ')})`);
  const toggle = (event) => {
    event?.preventDefault();
    more.hidden = !more.hidden;
  };
  const button = h('span.abridged', { ...buttonProperties(phrase, toggle), title: 'Show the rest' }, phrase);
  const at = text.indexOf(phrase);
  return [sentence(text.slice(0, at), omitted), button, more, sentence(text.slice(at + phrase.length), omitted)];
}

/** The `current` finding is the one that the address names, and that `n` and `p` step through. */
function findingItem(finding, diff, programs, address, open) {
  const linked = finding.id === address.finding;
  const state = { place: linked ? Number(address.place ?? 1) - 1 : 0 };
  const makeCurrent = () => {
    $('.finding.current')?.classList.remove('current');
    details.classList.add('current');
    updateAddress({ ...programs.pair, finding: finding.id, place: state.place + 1, show: null });
  };
  const { rating } = finding;
  const heading = [
    h(`span.severity.${rating}`, { title: finding.severity }, rating === 'none' ? 'no risk' : rating),
    h('span.says', sentence(finding.summary, finding.omitted)),
    h('code.id', finding.id),
    h('span.quiet', plural(finding.places.length, 'place')),
  ];
  const body = () => findingBody(finding, diff, programs, state, makeCurrent);
  const details = fold(`.finding.${linked ? 'linked.current' : ''}`, heading, body, open);
  details.firstChild.dataset.step = '';
  details.firstChild.onclick = () => {
    if (!details.open) makeCurrent();
    else if (details.matches('.current')) updateAddress({ finding: null, place: null });
  };
  return details;
}

function findingBody(finding, diff, programs, state, makeCurrent) {
  const places = opsByPlace(programs, finding);
  const canvas = h('div');
  const permalink = h('a', 'Link');
  const option = (ops, at) => {
    const op = ops.map((pair) => pair.findLast(Boolean)).sort((a, b) => a.view - b.view)[0];
    return h(
      'option',
      [`${at + 1} of ${places.length}`, finding.places[at].where, op && `${op.type} #${op.index}`]
        .filter(Boolean)
        .join(' · '),
    );
  };
  const chooser = h('select', { 'aria-label': 'Place', onchange: () => go(chooser.selectedIndex) }, places.map(option));
  const show = () => {
    const ops = places[state.place];
    chooser.selectedIndex = state.place;
    fill(
      canvas,
      finding.kind === 'outlining' && calledGraphs(programs, ops),
      kernelsView(programs, ops),
      ops.length > 0
        ? drawing(programs, ops, { describe: DESCRIPTIONS[finding.kind] })
        : h('p.quiet', `At ${finding.places[state.place].where}.`),
    );
    permalink.href = addressOf({
      case: currentAddress().case,
      ...programs.pair,
      finding: finding.id,
      place: state.place + 1,
    });
  };
  const go = (wanted) => {
    closeInspector();
    if (canvas.contains(document.activeElement)) body.focus({ preventScroll: true });
    state.place = (wanted + places.length) % places.length;
    show();
    makeCurrent();
  };
  const stepper = (key, name, glyph, step) => {
    const onclick = () => go(state.place + step);
    return h(
      'button',
      { 'data-key': key, 'aria-label': name, title: `${name} (${key})`, disabled: places.length < 2, onclick },
      glyph,
    );
  };
  const all = distinct(places.flat());
  const occurrences = INDEX.groups[finding.group]
    .flatMap((id) => INDEX.findings[id].map(([name, from, on, only]) => ({ name, from, on, only, id })))
    .filter(({ from, on }) => from === diff.before && on === diff.after);
  const alone = occurrences.filter(({ id, only }) => only && id === finding.id).length;
  const body = h(
    'div.body',
    { tabindex: -1, onfocusin: makeCurrent },
    h('p.quiet', `Risk: ${finding.risk}, as ${finding.reason}.`),
    finding.waived && h('p', h('b', 'Waived: '), finding.waived),
    finding.costs.length > 0 &&
      h(
        'p.costs',
        finding.costs.map((cost) => h('span.chip', cost)),
      ),
    finding.consequences.length > 0 &&
      h(
        'ul.consequences',
        finding.consequences.map((text) => h('li', sentence(text, finding.omitted))),
      ),
    (all.length > 0 || places.length > 1) &&
      h(
        'div.toolbar',
        stepper('p', 'Previous place', '←', -1),
        stepper('n', 'Next place', '→', 1),
        chooser,
        all.length > 1 && listButton(programs, `All ${plural(all.length, 'op')}`, all),
        all.length > 0 &&
          h(
            'span.key',
            Object.entries(SIGNS).map(([name, sign]) => h(`span.${name}`, `${sign} ${name}`)),
          ),
        permalink,
      ),
    canvas,
    otherCases(occurrences),
    finding.accept &&
      alone > 0 &&
      command(`Accept in the ${plural(alone, 'case')} with no other change`, finding.accept),
  );
  if (places.length) show();
  return body;
}

/** A row for each way that ops went from one graph to another. */
function calledGraphs(programs, pairs) {
  const sizes = programs.sides.map((ops) => new Map(groupBy(ops, (op) => op.calls)));
  const graph = ({ calls }, side) =>
    h(
      'td',
      calls
        ? [h('code', calls), h('span.quiet', ` runs ${plural(sizes[side].get(calls).length, 'op')} over its calls`)]
        : 'the main graph',
    );
  const row = ([, members]) =>
    h('tr', members[0].map(graph), h('td', listButton(programs, typeCounts(members.map(([, op]) => op)), members)));
  const rows = groupBy(pairs, (ops) => JSON.stringify(ops.map((op) => op.calls))).map(row);
  return h(
    'table.graphs',
    h(
      'thead',
      h(
        'tr',
        ['Were in', 'Are in', 'Ops'].map((title) => h('th', title)),
      ),
    ),
    h('tbody', rows),
  );
}

function otherCases(occurrences) {
  const here = currentAddress().case;
  const others = occurrences.filter(({ name }) => name !== here);
  const chip = ({ name, from, on, id }) =>
    h('a.chip', { href: addressOf({ case: name, on, from, finding: id }) }, name);
  const heading = `The same change is in ${plural(others.length, 'other case')}`;
  return others.length > 0 && fold('.elsewhere', heading, () => paged(others, chip), others.length <= 8);
}
