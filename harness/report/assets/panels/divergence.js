// Where two runs' results part: the culprit, then the error layer by layer.
// `harness/divergence/record.py` describes the fields, of which those at their defaults are absent.

import { addressOf } from '../address.js';
import { INDEX } from '../data.js';
import { h, svg } from '../dom.js';
import { largest, linear, smallest } from '../math.js';
import { plural } from '../text.js';
import { fold, paged } from '../widgets.js';

const [WIDTH, LEFT, TOP, BOTTOM] = [660, 44, 34, 190];
/** Zero and NaN have no place on a log scale, and get a row of their own beyond each end. */
const OFF_SCALE = 16;
const MAX_TICKS = 6;
const HEADINGS = {
  fault: 'The difference begins in',
  nonfinite: 'The first NaN or infinity is made in',
  rounding: 'No layer adds more than rounding explains',
  unknown: 'The search could not tell where the difference begins',
};

const nameOf = ({ module, call }) => (module || 'the model itself') + (call ? ` (call ${call + 1})` : '');
const encloses = (outer, inner) => !outer.module || inner.module.startsWith(`${outer.module}.`);
const spelt = (value) => (value == null ? 'not read' : value && value.toExponential(1));
const errorOf = (layer) => (layer.nonfinite ? 'not finite' : spelt(layer.error));
const errorsOf = (layer) =>
  `${errorOf(layer)}, from ${spelt(layer.input_error)} in its inputs` +
  (layer.limit == null ? '' : `; rounding explains up to ${spelt(layer.limit)}`);

/** `name` is the case's. */
export function divergenceView(divergence, name) {
  const { cause, culprit, layers = [] } = divergence;
  const named = culprit && ['fault', 'nonfinite'].includes(cause);
  const roleOf = (layer) => {
    if (!named || layer.direction !== culprit.direction) return '';
    if (layer.module === culprit.module) return layer.call === culprit.call ? 'culprit' : '';
    return encloses(layer, culprit) || encloses(culprit, layer) ? 'nested' : '';
  };
  return h(
    'div.divergence',
    h(
      'div',
      h('p.gist', HEADINGS[cause], named && [' ', h('code', nameOf(culprit)), culprit.kind && ` (${culprit.kind})`]),
      factsView(divergence, name),
    ),
    layersChart(layers, roleOf),
    layers.length > 0 && fold('.quiet', `All ${plural(layers.length, 'call')}`, () => layersTable(layers, roleOf)),
  );
}

function factsView({ culprit, code, step, vanishes, not_searched: left, ...found }, name) {
  const [, from, on] = INDEX.findings[found.finding]?.find(([own]) => own === name) ?? [];
  const finding = found.finding && [found.finding_summary, ' ', h('code.id', found.finding)];
  const facts = {
    'Expected as': found.counterpart,
    When: [step != null && `step ${step}`, culprit?.direction].filter(Boolean).join(', '),
    Line: culprit?.source && [culprit.source, code && h('pre', code)],
    Error: culprit && errorsOf(culprit),
    'Enters at': found.stage,
    Finding: on ? h('a', { href: addressOf({ case: name, on, from, finding: found.finding }) }, finding) : finding,
    'Vanishes on watching': vanishes?.join(', '),
    'Not searched': left?.map((text) => h('div', text)),
    Search: [found.sides, found.runs && `${plural(found.runs, 'run')} in ${Math.ceil(found.seconds ?? 0)} s`]
      .filter(Boolean)
      .join(', '),
  };
  const shown = Object.entries(facts).filter(([, value]) => value);
  return h(
    'dl',
    shown.map(([title, value]) => [h('dt', title), h('dd', value)]),
  );
}

/** A column for each call: a line from its inputs' error to its own, over the band of rounding. */
function layersChart(layers, roleOf) {
  const powers = layers.flatMap((one) => [one.error, one.input_error, one.limit].filter(Boolean).map(Math.log10));
  if (!powers.length) return null;
  const [low, high] = [Math.floor(smallest(powers)), Math.floor(largest(powers)) + 1];
  const scale = linear([low, high], BOTTOM, TOP);
  const y = (value) => (value ? scale(Math.log10(value)) : BOTTOM + OFF_SCALE);
  const width = (WIDTH - LEFT) / layers.length;
  const radius = Math.min(3.5, Math.max(1.5, width / 3));
  const label = (text, at) => svg('text.end', { x: LEFT - 6, y: at + 4 }, text);

  const stride = Math.ceil((high - low) / MAX_TICKS);
  const ticks = Array.from({ length: Math.floor((high - low) / stride) + 1 }, (_, nth) => high - nth * stride);
  const tick = (power) => [svg('path.grid', { d: `M${LEFT} ${scale(power)}H${WIDTH}` }), label(`1e${power}`, scale(power))];

  const column = (layer, at) => {
    const { error, input_error: input, limit, nonfinite } = layer;
    const top = nonfinite ? TOP - OFF_SCALE : error != null && y(error);
    const [x, cx] = [LEFT + at * width, LEFT + (at + 0.5) * width];
    const role = roleOf(layer);
    return svg(
      `g.layer.${role}`,
      svg('title', `${nameOf(layer)}, ${layer.direction}: ${errorsOf(layer)}`),
      svg('rect.column', { x, width, y: 12, height: BOTTOM + OFF_SCALE - 6 }),
      limit > 0 && svg('rect.rounding', { x, width, y: y(limit), height: y(0) - y(limit) }),
      input != null && top && svg('path', { d: `M${cx} ${y(input)}V${top}` }),
      input != null && svg('circle.given', { cx, cy: y(input), r: radius }),
      top && svg('circle.gives', { cx, cy: top, r: radius }),
      role === 'culprit' && svg(`text.${cx > WIDTH / 2 ? 'end' : ''}`, { x: cx, y: 9 }, nameOf(layer)),
    );
  };
  const start = ({ direction }, at) =>
    direction !== layers[at - 1]?.direction && [
      svg('path.rule', { d: `M${LEFT + at * width} 12V${BOTTOM + 40}` }),
      svg('text', { x: LEFT + at * width + 4, y: BOTTOM + 38 }, direction),
    ];
  return h(
    'figure',
    svg(
      'svg.chart',
      { viewBox: `0 0 ${WIDTH + 20} ${BOTTOM + 44}`, role: 'img', 'aria-label': 'The error, layer by layer' },
      ticks.map(tick),
      label('0', y(0)),
      layers.some(({ nonfinite }) => nonfinite) && label('NaN', TOP - OFF_SCALE),
      layers.map(column),
      layers.map(start),
    ),
    h(
      'figcaption.quiet',
      'Relative error on a log scale, for each call in the order in which they end: ○ in its inputs, ● in what it gives.',
      ' The band is what rounding explains. Grey modules enclose the culprit, or lie inside it.',
    ),
  );
}

function layersTable(layers, roleOf) {
  const cells = (name, direction, figures, source) => [
    h('code', name),
    h('span', direction),
    figures.map((text) => h('span.figure', text)),
    h('span', source),
  ];
  const row = (layer) =>
    h(
      `div.call.${roleOf(layer)}`,
      cells(nameOf(layer), layer.direction, [spelt(layer.input_error), errorOf(layer), spelt(layer.limit)], layer.source),
    );
  return h('div', h('div.call.quiet', cells('Layer', '', ['Inputs', 'Error', 'Rounding'], 'Line')), paged(layers, row));
}
