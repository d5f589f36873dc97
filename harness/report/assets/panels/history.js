// Each metric over recent runs.

import { h, svg } from '../dom.js';
import { linear } from '../math.js';
import { plural, signed, significant, size } from '../text.js';
import { command, fold } from '../widgets.js';

export function historyPanel({ result }) {
  const series = result?.history ?? [];
  if (!series.length) return null;
  const varies = ({ points }) => points.some((point) => point[3] !== points[0][3]);
  const steady = series.filter((one) => !varies(one));
  const charts = (list) => h('div.histories', list.map(historyChart));
  return [
    series.some(varies) && charts(series.filter(varies).sort((a, b) => b.steps.length - a.steps.length)),
    steady.length > 0 && fold('', `${plural(steady.length, 'metric')} never moved`, () => charts(steady)),
  ];
}

/** Points are [run, started, version, value]; a step is the index of the first point after it. */
function historyChart({ metric, points, steps, moves, bisect }) {
  const [WIDTH, TOP, BOTTOM] = [320, 22, 76];
  const values = points.map((point) => point[3]);
  const x = linear([0, points.length - 1], 6, WIDTH - 6);
  const y = linear(values, BOTTOM, TOP);
  const format = metric.includes('bytes') ? size : significant;
  const describe = ([run, , version, value]) => `${format(value)} in run ${run}, version ${version}`;
  const stepMark = (at) =>
    svg(
      'g.step',
      svg('path', { d: `M${x(at - 0.5)} 4V${BOTTOM + 6}` }),
      svg('path.tip', { d: `M${x(at - 0.5)} 11l-4 -7h8z` }),
    );
  const stepText = (at) => {
    const [[, , was], [run, started, version]] = [points[at - 1], points[at]];
    const change = signed(values[at] - values[at - 1], format);
    const text = `Step on ${started.slice(0, 10)}: ${format(values[at - 1])} → ${format(values[at])} (${change})`;
    return [
      h('div.differs', { title: `Run ${run}` }, text, was !== version && `, with version ${was} → ${version}`),
      bisect[at] && command('Bisect', bisect[at]),
    ];
  };
  return h(
    'figure.history',
    h('figcaption', metric.replaceAll('_', ' '), h('b', format(values.at(-1)))),
    svg(
      'svg.chart',
      { viewBox: `0 0 ${WIDTH} 100`, role: 'img', 'aria-label': `History of ${metric}` },
      steps.map(stepMark),
      svg('polyline', { points: values.map((value, at) => `${x(at)},${y(value)}`).join(' ') }),
      points.map((point, at) =>
        svg(
          'circle',
          { cx: x(at), cy: y(values[at]), r: points.length > 60 ? 1.5 : 2.5 },
          svg('title', describe(point)),
        ),
      ),
      svg('text', { y: 97 }, points[0][1].slice(0, 10)),
      svg('text.middle', { x: WIDTH / 2, y: 97 }, plural(points.length, 'run')),
      svg('text.end', { x: WIDTH, y: 97 }, points.at(-1)[1].slice(0, 10)),
    ),
    steps.slice(-3).map(stepText),
    moves.slice(-1).map((at) => h('div.quiet', `Other hardware since run ${points[at][0]}`)),
  );
}
