// What the page can save: the sign-off table as CSV, and a drawing as Graphviz DOT.

const DOT_COLOURS = { added: 'darkgreen', removed: 'firebrick', changed: 'darkorange3' };

function save(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** With exact figures. */
function saveCsv(view) {
  const { before, after } = view.dataset;
  const titles = $$('th[data-total]', view).flatMap(({ dataset }) => [`${dataset.total} before`, `${dataset.total} after`]);
  const rows = $$('tr[data-name]', view).map((row) => [
    row.dataset.name,
    ...[before, after].map((side) => SIDES.get(side).label),
    row.dataset.state,
    $$('.why, .lead', row).map((part) => part.textContent).join(': '),
    ...$$('td[data-values]', row).flatMap((cell) => JSON.parse(cell.dataset.values)),
    $('.unchecked', row).textContent.trim(),
  ]);
  const table = [['case', 'before', 'after', 'verdict', 'why', ...titles, 'not checked'], ...rows];
  save('sign-off.csv', 'text/csv', `\ufeff${table.map((row) => `${row.map(csvField).join(',')}\r\n`).join('')}`);
}

function csvField(value) {
  if (typeof value !== 'string') return value ?? '';
  // A spreadsheet would run a cell that starts like a formula.
  return `"${value.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
}

/** A measured neighbourhood, with one cluster for each side. */
function saveDot(scene, { nodes, edges }) {
  const cluster = (name, side) => {
    const id = (node) => `side${side}_${nodes.indexOf(node)}`;
    const nodeLine = (node) => {
      const label = dotLabel(...node.lines[side].map(({ text }) => text), node.items[side].name);
      const colour = DOT_COLOURS[stateOf(node, side)] ?? 'black';
      return `${id(node)} [label=${label}, color=${colour}, shape=${isOp(node.items[side]) ? 'box' : 'oval'}];`;
    };
    const edgeLine = ({ from, to, flows }) =>
      `${id(from)} -> ${id(to)} [label=${dotLabel(...flows[side].views.map((op) => op.type))}];`;
    const lines = [
      ...nodes.filter(({ items }) => items[side]).map(nodeLine),
      ...edges.filter(({ flows }) => flows[side]).map(edgeLine),
    ];
    return `  subgraph cluster_${side} { label=${dotLabel(name)};\n${lines.map((line) => `    ${line}\n`).join('')}  }\n`;
  };
  const style = '  node [fontname=Helvetica, fontsize=10];\n  edge [fontname=Helvetica, fontsize=8];\n';
  save('drawing.dot', 'text/vnd.graphviz', `digraph drawing {\n${style}${scene.labels.map(cluster).join('')}}\n`);
}

/** As `dot.py` does it: backslashes and HTML entities have a meaning even between quotes. */
function dotLabel(...lines) {
  const escape = (line) => printable(clip(line, 200)).replace(/[\\"]/g, '\\$&').replaceAll('&', '&amp;');
  return `"${lines.filter(Boolean).map(escape).join('\\n')}"`;
}
