// Searching a program's ops.

import { briefLayout } from './ops.js';
import { words } from './text.js';

/** Keys whose value need only contain what is asked for. */
const NAME_KEYS = ['name', 'module', 'graph', 'tensor'];

/**
 * A test for the ops that match every word of `query`, in any case:
 *
 *   #72, %72   the op at that position
 *   key=value  a type, a placement, an attribute or a part of a name; `key=` is any value
 *   word       a part of the type, if any of `ops` has such a type, and else any of its text
 */
export function opMatcher(query, ops) {
  const types = [...new Set(ops.map((op) => op.type.toLowerCase()))];
  const tests = words(query.replace(/,\s+/g, ',')).map((word) => {
    if (/^[#%]\d+(\.\d+)?$/.test(word)) return (op) => op.index === Math.trunc(word.slice(1));
    const [, key, wanted] = word.match(/^([^=]+)=(.*)$/) ?? [];
    if (key && ops.some((op) => fieldsOf(op).has(key))) {
      const fits = (value) => !wanted || (NAME_KEYS.includes(key) ? value.includes(wanted) : value === wanted);
      return (op) => fieldsOf(op).get(key)?.some(fits);
    }
    if (/^\D/.test(word) && types.some((type) => type.includes(word)))
      return (op) => op.type.toLowerCase().includes(word);
    return (op) => textOf(op).includes(word);
  });
  return (op) => tests.every((test) => test(op));
}

/** Keys are objects, and are forgotten with them. */
function memoize(compute) {
  const known = new WeakMap();
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
}

/** Each key with the values that it answers to, in lower case and with no space after a comma. */
const fieldsOf = memoize((op) => {
  const tensors = [...op.inputs, ...op.outputs];
  const fields = Object.entries({
    ...op.attributes,
    ...op.facts,
    // A copy is on both its IPUs.
    IPU: op.facts.IPU?.split(/[,→]/),
    type: [op.type, op.baseType],
    name: op.name,
    module: op.scope,
    graph: op.calls,
    tensor: tensors.map((tensor) => tensor.name),
    shape: tensors.flatMap((tensor) => (tensor.shape ? [tensor.layout, briefLayout(tensor), `[${tensor.shape}]`] : [])),
  });
  const plain = (text) => text.toLowerCase().replace(/,\s+/g, ',');
  return new Map(
    fields.filter(([, values]) => values?.length).map(([key, values]) => [plain(key), [values].flat().map(plain)]),
  );
});

const textOf = memoize((op) => {
  const own = (key) => ['type', 'shape', ...NAME_KEYS].includes(key);
  return [...fieldsOf(op)].map(([key, values]) => (own(key) ? '' : `${key}=`) + values.join(' ')).join(' ');
});
