// What corresponds to what in two programs. An item is an op, or a source: a tensor that no op
// produces, such as a weight, a constant or an input.

import { SIDES, loadOps } from './data.js';
import { isOp } from './ops.js';

/**
 * The program of `pair.on`, in the form that drawings take. With `pairRuns`, the diff's pairs of ops
 * as `encoding.py` writes them, that of `pair.from` comes before it.
 */
export async function loadPrograms(record, pair, pairRuns) {
  const names = pairRuns ? [pair.from, pair.on] : [pair.on];
  const sides = await Promise.all(names.map((name) => loadOps(record.sides[name].program)));
  const partners = [new Map(), new Map()];
  const join = (before, after) => {
    partners[0].set(before, after);
    partners[1].set(after, before);
  };
  for (const [before, after, length] of pairRuns ?? []) {
    for (let step = 0; step < length; step++) join(sides[0][before + step], sides[1][after + step]);
  }
  if (pairRuns) pairSources(sides, partners, join);
  const labels = names.map((name) => SIDES.get(name).label);
  const addressKeys = pairRuns ? ['was', 'op'] : ['op'];
  return {
    pair,
    sides,
    labels,
    /** What the address calls an op of each side. */
    addressKeys,
    /** The item on every side: itself on its own, its partner or nothing on the other. */
    across: (side, item) => sides.map((_, at) => (at === side ? item : partners[side].get(item))),
    /** One side by itself, in the same form. */
    only: (side) => ({
      pair,
      sides: [sides[side]],
      labels: [labels[side]],
      addressKeys: [addressKeys[side]],
      across: (_, item) => [item],
    }),
  };
}

/** Two sources are the same if the same ops read them, and failing that if they have one name. */
function pairSources(sides, partners, join) {
  const [olds, news] = sides.map((ops) => [...new Set(ops.flatMap((op) => op.inputs.filter((t) => !t.producer)))]);
  for (const old of olds) {
    const uses = usesOf(old);
    const replacements = new Set(uses.map(([op, slot]) => sourceOf(partners[0].get(op), slot)));
    replacements.delete(undefined);
    const [only, ...others] = replacements;
    if (!only || others.length || isOp(only)) continue;
    const usesNow = usesOf(only);
    const wasOld = ([op, slot]) => [old, undefined].includes(sourceOf(partners[1].get(op), slot));
    if (usesNow.length === uses.length && usesNow.every(wasOld)) join(old, only);
  }
  const unpaired = new Map(news.filter((tensor) => !partners[1].has(tensor)).map((tensor) => [tensor.name, tensor]));
  for (const old of olds) {
    if (!partners[0].has(old) && unpaired.has(old.name)) join(old, unpaired.get(old.name));
  }
}

/** Only what every side has captured can be compared: "kernels", or tensors' "contents". */
export const allHave = (programs, part) => programs.sides.every(({ has }) => has[part]);

export const isView = (op) => op?.view && op.inputs.length > 0;

/** The item that gives `tensor`, by which of its outputs, and the ops on the way that `skips` passes over. */
export function origin(tensor, skips = isView) {
  const views = [];
  for (; skips(tensor.producer); [tensor] = tensor.producer.inputs) views.push(tensor.producer);
  return { item: tensor.producer ?? tensor, output: tensor.producer?.outputs.indexOf(tensor), views: views.reverse() };
}

/** The origin of one of an op's operands, if it is an op and has that operand. */
function operandOf(op, slot, skips = isView) {
  const input = isOp(op) ? op.inputs[op.slots.indexOf(slot)] : undefined;
  return input && origin(input, skips);
}

export const sourceOf = (op, slot, skips = isView) => operandOf(op, slot, skips)?.item;

/** The ops that read an item, past those that `skips` passes over. */
export function readersOf(item, skips = isView) {
  const consumers = (one) => (isOp(one) ? one.outputs.flatMap((tensor) => tensor.consumers) : one.consumers);
  const reached = new Set(consumers(item));
  for (const reader of reached) {
    if (skips(reader)) for (const next of consumers(reader)) reached.add(next);
  }
  return [...reached].filter((reader) => !skips(reader));
}

/** Each [op, slot] that reads an item. */
function usesOf(item) {
  return readersOf(item).flatMap((op) =>
    op.slots.filter((slot) => sourceOf(op, slot) === item).map((slot) => [op, slot]),
  );
}

/** Whether a pair of ops takes an operand from items that do not correspond. */
export function isRewired(programs, ops, slot, skips = isView) {
  const [was, now] = ops.map((op) => operandOf(op, slot, skips));
  if (!was || !now) return was !== now;
  return programs.across(0, was.item)[1] !== now.item || was.output !== now.output;
}

/** The kinds of finding that a source which comes or goes can give. */
const WIRING_KINDS = ['rewired', 'now stashed', 'no longer stashed', 'now copied', 'no longer copied'];

/** For each place of a finding, its ops, each with its partner. */
export function opsByPlace(programs, { kind, places }) {
  return places.map(({ before, after }) => {
    const listed = [before, after].map((indices, side) => indices.map((index) => programs.sides[side][index]));
    const more = (ops, side) => (WIRING_KINDS.includes(kind) ? rewiredReaders(programs, side, ops) : []);
    return distinct(listed.flatMap((ops, side) => [...ops, ...more(ops, side)].map((op) => programs.across(side, op))));
  });
}

/** Where sources come or go around `ops`: every op that read or reads one. The diff lists only some. */
function rewiredReaders(programs, side, ops) {
  const isLoneSource = (item, at) => Boolean(item) && !isOp(item) && programs.across(at, item).includes(undefined);
  const sources = ops
    .flatMap((op) => op.inputs.map((input) => origin(input).item))
    .filter((item) => isLoneSource(item, side));
  const readsLoneSource = ([reader, slot]) => {
    const readers = programs.across(side, reader);
    return readers.every(Boolean) && readers.map((op) => sourceOf(op, slot)).some(isLoneSource);
  };
  return [...new Set([...ops, ...sources])]
    .flatMap(usesOf)
    .filter(readsLoneSource)
    .map(([reader]) => reader);
}

/** A list of items with their partners, without repeats. */
export const distinct = (list) => [...new Map(list.map((items) => [items.findLast(Boolean), items])).values()];

/** The op that an address names, with its partner. */
export function linkedOps(programs, address) {
  const side = programs.addressKeys.findLastIndex((key) => address[key] !== undefined);
  const index = address[programs.addressKeys[side]];
  const op = /^\d+$/.test(index) && programs.sides[side][Number(index)];
  return op ? programs.across(side, op) : undefined;
}
