// Timings beside their baseline's.

import { h, svg } from '../dom.js';
import { largest, linear, median, smallest } from '../math.js';
import { clip, percent, signed, significant } from '../text.js';
import { measurementsView } from './checks.js';

function timingChart({ samples = [], baseline_samples: baseline = [], unit, change, interval, detectable, threshold, rival }) {
  const strips = [[clip(rival || 'Baseline', 13), baseline], ['This run', samples]].filter(([, values]) => values?.length);
  if (!strips.length) return null;
  const all = strips.flatMap(([, values]) => values);
  const x = linear(all, 90, 490);
  const bottom = strips.length * 32 + 4;
  const strip = ([name, values], at) =>
    svg(
      `g.${values === samples ? 'now' : 'then'}`,
      { transform: `translate(0 ${at * 32 + 18})` },
      svg('text', { y: 4 }, name),
      values.map((value, nth) => svg('circle', { cx: x(value), cy: ((nth % 3) - 1) * 4, r: 3.5 }, svg('title', significant(value)))),
      svg('rect.limit', { x: x(median(values)) - 1, y: -11, width: 2, height: 22 }),
      svg('text', { x: 510, y: 4 }, `median ${significant(median(values))} of ${values.length}`),
    );
  const share = (value) => (typeof value === 'number' ? signed(value, percent) : value);
  return [
    h(
      'p.costs',
      change != null && h('span.chip', `change ${share(change)}`),
      interval?.length === 2 && h('span.chip', `interval ${interval.map(share).join(' to ')}`),
      typeof threshold === 'number' && h('span.chip', `threshold ${percent(threshold)}`),
      typeof detectable === 'number' && h('span.chip', `could detect ${percent(detectable)}`),
    ),
    svg(
      'svg.chart.timing',
      { viewBox: `0 0 680 ${bottom + 20}`, role: 'img', 'aria-label': 'Timing samples' },
      strips.map(strip),
      svg('path.rule', { d: `M90 ${bottom}H490` }),
      svg('text', { x: 90, y: bottom + 15 }, significant(smallest(all))),
      svg('text.middle', { x: 290, y: bottom + 15 }, unit),
      svg('text.end', { x: 490, y: bottom + 15 }, significant(largest(all))),
    ),
  ];
}

export const speedPanel = ({ tests }) => measurementsView(tests, 'timing', timingChart);
