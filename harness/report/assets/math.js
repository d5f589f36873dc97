// Summing and grouping lists, and scales for charts.

export const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
export const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
export const sum = (values) => values.reduce((a, b) => a + b, 0);

/** [key, items] for each key, the largest group first. */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups].sort((a, b) => b[1].length - a[1].length);
}

/** Maps the range of `values` onto `from`..`to`. One repeated value goes in the middle. */
export function linear(values, from, to) {
  const [low, high] = [smallest(values), largest(values)];
  return (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
}
