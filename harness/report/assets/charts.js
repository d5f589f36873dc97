// Small charts: error against tolerance, timing samples, and a metric's history.

/** Maps the range of `values` onto `from`..`to`. One repeated value goes in the middle. */
function linear(values, from, to) {
  const [low, high] = [smallest(values), largest(values)];
  return (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
}

function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The worst tensors first. The bar is error over tolerance, on a log scale. */
function errorChart({ tensors = [], compared = 0 }) {
  if (!tensors.length) return null;
  const [WIDTH, DECADES_BELOW, DECADES_ABOVE] = [240, 4, 2];
  const ratio = ({ error, tolerance }) => {
    if (typeof error !== 'number') return error == null ? 0 : Infinity;
    return error === 0 ? 0 : error / tolerance || 0;
  };
  const scale = linear([-DECADES_BELOW, DECADES_ABOVE], 0, WIDTH);
  const x = (value) => Math.max(0, Math.min(WIDTH, scale(Math.log10(value))));
  const row = (tensor) =>
    h(
      'div.tensor',
      mark(tensor.passed ? 'passed' : 'failed'),
      h('code', tensor.name),
      h('span.figure', figure(tensor.error)),
      h('span.figure', figure(tensor.tolerance)),
      svg(
        'svg.chart',
        { width: WIDTH, height: 14, 'aria-hidden': true },
        svg('rect.track', { y: 4, width: WIDTH, height: 6 }),
        svg(`rect.${tensor.passed ? 'within' : 'beyond'}`, { y: 4, width: x(ratio(tensor)), height: 6 }),
        svg('rect.limit', { x: x(1) - 1, width: 2, height: 14 }),
      ),
      h('span.quiet', tensor.note),
    );
  const titles = ['', 'Tensor', 'Error', 'Tolerance', 'Log scale; the line is the tolerance', ''];
  const worstFirst = [...tensors].sort((a, b) => a.passed - b.passed || ratio(b) - ratio(a) || 0);
  return h(
    'div.tensors',
    h('div.tensor.quiet', titles.map((title, at) => h(`span.${[2, 3].includes(at) ? 'figure' : ''}`, title))),
    paged(worstFirst, row, 10),
    compared > tensors.length && h('p.quiet', `The run kept the ${tensors.length} worst of ${number(compared)}.`),
  );
}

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
      values.map((value, nth) => svg('circle', { cx: x(value), cy: ((nth % 3) - 1) * 4, r: 3.5 }, svg('title', figure(value)))),
      svg('rect.limit', { x: x(median(values)) - 1, y: -11, width: 2, height: 22 }),
      svg('text', { x: 510, y: 4 }, `median ${figure(median(values))} of ${values.length}`),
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
      svg('text', { x: 90, y: bottom + 15 }, figure(smallest(all))),
      svg('text.middle', { x: 290, y: bottom + 15 }, unit),
      svg('text.end', { x: 490, y: bottom + 15 }, figure(largest(all))),
    ),
  ];
}

/** Points are [run, started, version, value]; a step is the index of the first point after it. */
function historyChart({ metric, points, steps, moves }) {
  const [WIDTH, TOP, BOTTOM] = [320, 22, 76];
  const values = points.map((point) => point[3]);
  const x = linear([0, points.length - 1], 6, WIDTH - 6);
  const y = linear(values, BOTTOM, TOP);
  const spell = metric.includes('bytes') ? size : figure;
  const describe = ([run, , version, value]) => `${spell(value)} in run ${run}, version ${version}`;
  const stepMark = (at) =>
    svg(
      'g.step',
      svg('path', { d: `M${x(at - 0.5)} 4V${BOTTOM + 6}` }),
      svg('path.tip', { d: `M${x(at - 0.5)} 11l-4 -7h8z` }),
    );
  const stepText = (at) => {
    const [[, , was], [run, started, version]] = [points[at - 1], points[at]];
    const text = `Step on ${started.slice(0, 10)}: ${spell(values[at - 1])} → ${spell(values[at])}`;
    return h('div.differs', { title: `Run ${run}` }, text, was !== version && `, with version ${was} → ${version}`);
  };
  return h(
    'figure.history',
    h('figcaption', metric.replaceAll('_', ' '), h('b', spell(values.at(-1)))),
    svg(
      'svg.chart',
      { viewBox: `0 0 ${WIDTH} 100`, role: 'img', 'aria-label': `History of ${metric}` },
      steps.map(stepMark),
      svg('polyline', { points: values.map((value, at) => `${x(at)},${y(value)}`).join(' ') }),
      points.map((point, at) =>
        svg('circle', { cx: x(at), cy: y(values[at]), r: points.length > 60 ? 1.5 : 2.5 }, svg('title', describe(point))),
      ),
      svg('text', { y: 97 }, points[0][1].slice(0, 10)),
      svg('text.middle', { x: WIDTH / 2, y: 97 }, plural(points.length, 'run')),
      svg('text.end', { x: WIDTH, y: 97 }, points.at(-1)[1].slice(0, 10)),
    ),
    steps.slice(-3).map(stepText),
    moves.slice(-1).map((at) => h('div.quiet', `Other hardware since run ${points[at][0]}`)),
  );
}
