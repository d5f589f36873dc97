// Timings: the change against the threshold, and the rounds that it was estimated from.

import { h, svg } from '../dom.js';
import { largest, linear, smallest } from '../math.js';
import { clip, percent, plural, signed, significant } from '../text.js';
import { measurementsView } from './checks.js';

const [LEFT, RIGHT, WIDTH] = [130, 560, 680];

export const speedPanel = ({ tests }) =>
  measurementsView(tests, 'timing', (details) => [changeChart(details), roundsChart(details)]);

function changeChart(details) {
  const { in_turns: inTurns, stored, threshold = 0 } = details;
  // An older run kept only one comparison.
  const named = inTurns || stored ? [['In turns', inTurns], ['Stored figure', stored]] : [['Change', details]];
  const rows = named.filter(([, found]) => found?.interval && [found.change, ...found.interval].every(Number.isFinite));
  if (!rows.length) return null;
  const x = linear([...rows.flatMap(([, found]) => found.interval), -1.5 * threshold, 1.5 * threshold], LEFT, RIGHT);
  const height = rows.length * 32;
  const row = ([name, { change, interval: [low, high] }], at) =>
    svg(
      'g',
      { transform: `translate(0 ${at * 32})` },
      svg('text', { y: 20 }, name),
      svg('path.interval', { d: `M${x(low)} 11v10m0 -5H${x(high)}m0 -5v10` }),
      svg('circle', { cx: x(change), cy: 16, r: 4.5 }),
      svg('text', { x: RIGHT + 20, y: 20 }, signed(change, percent)),
    );
  return h(
    'figure.change',
    svg(
      'svg.chart.timing',
      { viewBox: `0 0 ${WIDTH} ${height}`, role: 'img', 'aria-label': 'The change, against the threshold' },
      svg('rect.threshold', { x: x(-threshold), y: 2, width: x(threshold) - x(-threshold), height: height - 4 }),
      svg('path.rule', { d: `M${x(0)} 2v${height - 4}` }),
      rows.map(row),
    ),
    h(
      'figcaption.quiet',
      'The dot is the change and the line its 95% interval.',
      threshold > 0 && ` The band is the threshold, ±${percent(threshold)} about no change.`,
      inTurns && ` In turns: against ${rivalName(details)}, timed round by round beside this run.`,
      stored && ` Stored figure: this run's ${stored.of_fastest_rounds ? 'fastest ' : ''}rounds against the baseline's, allowing for the machine's own change of speed.`,
    ),
  );
}

const rivalName = ({ rival, commit = '' }) => rival || `the accepted code (${commit.slice(0, 7)})`;

/** It gives no average of its own: the check's summary has the one that was judged. */
function roundsChart({ samples = [], baseline_samples: baseline = [], rival_samples: accepted = [], unit, rival }) {
  const strips = [
    [rival || 'Baseline', baseline],
    ['Accepted code', accepted],
    ['This run', samples],
  ].filter(([, values]) => values?.length);
  if (!strips.length) return null;
  const all = strips.flatMap(([, values]) => values);
  const x = linear(all, LEFT, RIGHT);
  const bottom = strips.length * 32 + 4;
  const strip = ([name, values], at) =>
    svg(
      `g.${values === samples ? 'now' : 'then'}`,
      { transform: `translate(0 ${at * 32 + 18})` },
      svg('text', { y: 4 }, clip(name, 20)),
      values.map((value, nth) =>
        svg('circle', { cx: x(value), cy: ((nth % 3) - 1) * 4, r: 3.5 }, svg('title', significant(value))),
      ),
      svg('text', { x: RIGHT + 20, y: 4 }, plural(values.length, 'round')),
    );
  const chart = svg(
    'svg.chart.timing',
    { viewBox: `0 0 ${WIDTH} ${bottom + 20}`, role: 'img', 'aria-label': 'Each timed round' },
    strips.map(strip),
    svg('path.rule', { d: `M${LEFT} ${bottom}H${RIGHT}` }),
    svg('text', { x: LEFT, y: bottom + 15 }, significant(smallest(all))),
    svg('text.middle', { x: (LEFT + RIGHT) / 2, y: bottom + 15 }, unit),
    svg('text.end', { x: RIGHT, y: bottom + 15 }, significant(largest(all))),
  );
  const caption = accepted.length ? ' The baseline was timed when it was accepted, and its code again in this run.' : '';
  return h('figure', chart, h('figcaption.quiet', `Each dot is one timed round.${caption}`));
}
