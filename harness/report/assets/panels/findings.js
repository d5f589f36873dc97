// A case's findings, each opening into a drawing of one place at a time.

import { addressOf, currentAddress } from '../address.js';
import { INDEX, SIDES } from '../data.js';
import { fill, h } from '../dom.js';
import { drawing } from '../drawing.js';
import { closeInspector } from '../inspector.js';
import { SIGNS } from '../ops.js';
import { plural } from '../text.js';
import { command, fold, paged } from '../widgets.js';

export function findingsPanel({ diff, paired: programs, address }) {
  if (!programs) return diff && h('p.empty', `The same program as in ${SIDES.get(diff.before).label}.`);
  const linked = diff.findings.find((finding) => finding.id === address.finding);
  const opened = linked ?? diff.findings[0];
  return diff.findings.map((finding) => {
    const heading = [
      h(`span.severity.${finding.severity}`, finding.severity),
      h('span.says', finding.summary),
      h('span.quiet', plural(finding.places.length, 'place')),
    ];
    const first = finding === linked ? Number(address.place) - 1 || 0 : 0;
    const body = () => findingBody(finding, diff, programs, first);
    const details = fold(`.finding.${finding === linked ? 'linked' : ''}`, heading, body, finding === opened);
    details.firstChild.dataset.step = '';
    return details;
  });
}

function findingBody(finding, diff, programs, first) {
  const { places } = finding;
  const canvas = h('div');
  const permalink = h('a', 'Link');
  const chooser = h(
    'select',
    { 'aria-label': 'Place', onchange: () => go(chooser.selectedIndex) },
    places.map((place, at) => h('option', `${at + 1} of ${places.length}`, place.where && `: ${place.where}`)),
  );
  const show = (wanted) => {
    const at = ((Math.trunc(wanted) % places.length) + places.length) % places.length || 0;
    chooser.selectedIndex = at;
    fill(canvas, drawing(programs, [places[at].before, places[at].after]));
    const place = { case: currentAddress().case, on: diff.after, from: diff.before };
    permalink.href = addressOf({ ...place, finding: finding.id, place: at + 1 });
  };
  const go = (wanted) => {
    closeInspector();
    show(wanted);
    history.replaceState(null, '', permalink.hash);
  };
  const stepper = (key, name, glyph, step) =>
    h(
      'button',
      {
        'data-key': key,
        'aria-label': name,
        title: `${name} (${key})`,
        disabled: places.length < 2,
        onclick: () => go(chooser.selectedIndex + step),
      },
      glyph,
    );
  const occurrences = INDEX.findings[finding.id].filter(([, before, after]) => before === diff.before && after === diff.after);
  const alone = occurrences.filter(([, , , only]) => only).length;
  if (places.length) show(first);
  return h(
    'div.body',
    finding.waived && h('p', h('b', 'Waived: '), finding.waived),
    finding.costs.length > 0 && h('p.costs', finding.costs.map((cost) => h('span.chip', cost))),
    finding.consequences.length > 0 && h('ul.consequences', finding.consequences.map((text) => h('li', text))),
    places.length > 0 &&
      h(
        'div.toolbar',
        stepper('p', 'Previous place', '←', -1),
        stepper('n', 'Next place', '→', 1),
        chooser,
        h('span.key', Object.entries(SIGNS).map(([state, sign]) => h(`span.${state}`, `${sign} ${state}`))),
        permalink,
      ),
    canvas,
    elsewhere(finding, occurrences),
    finding.accept && alone > 0 && command(`Accept in the ${plural(alone, 'case')} with no other change`, finding.accept),
  );
}

function elsewhere(finding, occurrences) {
  const here = currentAddress().case;
  const others = occurrences.filter(([name]) => name !== here);
  const chip = ([name, from, on]) =>
    h('a.chip', { href: addressOf({ case: name, on, from, finding: finding.id }) }, name);
  const heading = `The same finding is in ${plural(others.length, 'other case')}`;
  return others.length > 0 && fold('.elsewhere', heading, () => paged(others, chip), others.length <= 8);
}
