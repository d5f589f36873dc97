// What a run knows of one case on one target: tests, measurements, commands and surroundings.

function testsView(tests) {
  const urgent = (test) => ['failed', 'broken'].includes(test.state);
  // Findings and measurements have sections of their own, which tell them better.
  const drawn = ({ details }) => details.findings?.length || details.tensors?.length || details.samples?.length;
  const notable = (check) => !['passed', 'replayed', 'skipped'].includes(check.status) && !drawn(check);
  const checkItem = (check) =>
    h(
      'li',
      mark(check.status),
      h('span.quiet', check.kind),
      h('div', check.summary, check.explanation && !drawn(check) && h('pre', check.explanation)),
    );
  return [...tests]
    .sort((a, b) => urgent(b) - urgent(a))
    .map((test) => {
      const heading = [mark(test.state), h('code.says', test.id), h('span.quiet', `${test.seconds.toFixed(1)} s`)];
      const body = () =>
        h(
          'div.body',
          test.gist && h('p.gist', test.gist),
          test.message && transcript(test.message),
          test.checks.length > 0 && h('ul.checks', test.checks.map(checkItem)),
          !test.message && !test.checks.length && h('p.quiet', 'Its assertions held.'),
        );
      const explains = (urgent(test) && test.message !== '') || test.checks.some((c) => notable(c) && c.status === 'failed');
      const details = fold(`.test.${explains ? 'urgent' : ''}`, heading, body, explains || test.checks.some(notable));
      details.firstChild.dataset.step = '';
      return details;
    });
}

/** It opens at its end, where the error is. In pytest's output the lines marked > and E stand out. */
function transcript(text) {
  const marked = /^E {3}/m.test(text);
  const line = (words) => h(`span.${marked && !/^[E>]( |$)/.test(words) ? 'quiet' : ''}`, words.replaceAll('\t', '    '));
  return h('div.transcript', h('pre', marked ? text.split('\n').map((words) => [line(words), '\n']) : text));
}

/** Each check of one kind. Those that passed are folded, unless there is nothing else to see. */
function measurementsView(tests, kind, chart) {
  const checks = tests.flatMap(({ id, checks }) => checks.filter((c) => c.kind === kind).map((c) => ({ ...c, id })));
  const rank = ({ status }) => Object.keys(INDEX.states).indexOf(status);
  const hasChart = ({ details }) => details.tensors?.length > 0 || details.samples?.length > 0;
  const first = checks.sort((a, b) => rank(a) - rank(b)).find(hasChart);
  // A table of tensors has already said what the explanation of a failure says.
  const notes = (text, { tensors }) => (tensors?.length ? fold('.quiet', 'As text', () => h('pre', text)) : h('pre', text));
  return checks.map((check) => {
    const { id, status, summary, details, explanation } = check;
    const heading = [mark(status), h('span.says', summary), h('code.quiet', { title: id }, id.split('::').at(-1))];
    if (!hasChart(check) && !explanation) return h('div.measurement', h('p', heading));
    const body = () => h('div.body', chart(details), explanation && notes(explanation, details));
    const folded = fold('.measurement', heading, body, status === 'failed' || check === first);
    folded.firstChild.dataset.step = '';
    return folded;
  });
}

function historyView(series) {
  const varies = ({ points }) => points.some((point) => point[3] !== points[0][3]);
  const steady = series.filter((one) => !varies(one));
  const charts = (list) => h('div.histories', list.map(historyChart));
  return [
    series.some(varies) && charts(series.filter(varies).sort((a, b) => b.steps.length - a.steps.length)),
    steady.length > 0 && fold('', `${plural(steady.length, 'metric')} never moved`, () => charts(steady)),
  ];
}

/** Versions and hardware of each side, with what differs marked. */
function originsView(record, names) {
  const origins = names.map((name) => record.sides[name]?.origin ?? SIDES.get(name).origin);
  if (!origins.some(Boolean)) return null;
  const rows = (table) => Object.entries(table).map(([key, value]) => [key, value, value]);
  return sideBySide({ labels: names.map((name) => SIDES.get(name).label) }, origins, {
    Versions: ({ compiler, version, details }) => rows({ compiler, version, ...details }),
    Hardware: ({ architecture, device, hardware }) => rows({ architecture, device, ...hardware }),
  });
}
