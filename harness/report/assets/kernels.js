// Kernels, beside the ops that they came from.

import { h } from './dom.js';
import { kernelView } from './inspector.js';
import { allHave } from './pairing.js';
import { plural } from './text.js';
import { fold, paged } from './widgets.js';

/** The kernels that compute `place`, a list of ops with their partners. Open if the two sides' differ. */
export function kernelsView(programs, place) {
  const sides = programs.sides.map((_, side) =>
    [...new Set(place.flatMap((ops) => ops[side]?.kernels ?? []))].sort((a, b) => a.index - b.index),
  );
  if (!allHave(programs, 'kernels') || !sides.flat().length) return null;
  const [was, now] = sides.map((kernels) => JSON.stringify(kernels.map((k) => [k.type, k.moved, k.flags])));
  const column = (kernels, side) =>
    h(
      'div',
      h('p.quiet', ['Before', 'After'][side]),
      paged(kernels, (kernel) => kernelView(programs, side, kernel), 8),
    );
  const heading =
    was === now ? `The same ${plural(sides[0].length, 'kernel')}` : `Kernels: ${sides[0].length} → ${sides[1].length}`;
  return fold('.kernels', heading, () => h('div', sides.map(column)), was !== now);
}
