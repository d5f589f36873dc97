// Saving a drawing as Graphviz DOT.

import { save } from './dom.js';
import { stateOf } from './labels.js';
import { isOp } from './ops.js';
import { clip, printable } from './text.js';

const DOT_COLOURS = { added: 'darkgreen', removed: 'firebrick', changed: 'darkorange3' };

/** A measured neighbourhood, with one cluster for each side. */
export function saveDot(programs, { nodes, edges }) {
  const cluster = (name, side) => {
    const id = (node) => `side${side}_${nodes.indexOf(node)}`;
    const nodeLine = (node) => {
      const label = dotLabel(
        ...node.lines[side].map(({ text }) => text),
        isOp(node.items[side]) && node.items[side].name,
      );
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
  save('drawing.dot', 'text/vnd.graphviz', `digraph drawing {\n${style}${programs.labels.map(cluster).join('')}}\n`);
}

/** As `dot.py` does it: backslashes and HTML entities have a meaning even between quotes. */
function dotLabel(...lines) {
  const escape = (line) => printable(clip(line, 200)).replace(/[\\"]/g, '\\$&').replaceAll('&', '&amp;');
  return `"${lines.filter(Boolean).map(escape).join('\\n')}"`;
}
