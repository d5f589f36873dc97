// Ops and tensors in brief, as drawings and lists show them.

import { groupBy } from './math.js';

export const SIGNS = { added: '+', removed: '−', changed: 'Δ' };

export const isOp = (item) => item?.type !== undefined;

/** `FLOAT16[1, 128, 32]` as `f16[1,128,32]`. */
export function briefLayout(tensor) {
  if (!tensor?.shape) return '';
  const dtype = String(tensor.dtype)
    .toLowerCase()
    .replace(/^float$/, 'f32');
  return `${dtype.replace('float', 'f').replace('uint', 'u').replace(/^int/, 'i')}[${tensor.shape}]`;
}

export function briefPlacement({ facts }) {
  const place = ['IPU', 'stage', 'phase']
    .filter((key) => key in facts)
    .map((key) => `${key} ${facts[key]}`)
    .join(' · ');
  if (!('recomputed' in facts)) return place;
  return place ? `${place} ↻` : '↻ recomputed';
}

/** As in "4 MatMul, 2 Add", the commonest first. */
export function typeCounts(ops, limit = Infinity) {
  return groupBy(ops, (op) => op.type)
    .slice(0, limit)
    .map(([type, same]) => `${same.length} ${type}`)
    .join(', ');
}
