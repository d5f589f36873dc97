// Arithmetic over lists, and scales for charts.

export const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
export const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
export const sum = (values) => values.reduce((a, b) => a + b, 0);

export function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Maps the range of `values` onto `from`..`to`. One repeated value goes in the middle. */
export function linear(values, from, to) {
  const [low, high] = [smallest(values), largest(values)];
  return (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
}
