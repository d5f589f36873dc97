// Numbers and names as text.

export const number = (value) => value.toLocaleString('en-US');
export const plural = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;
export const size = (bytes) => scaled(bytes, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']);
export const quantity = (count) => scaled(count, 1000, ['', 'k', 'M', 'G', 'T', 'P']);
export const signed = (value, format) => (value < 0 ? '−' : '+') + format(Math.abs(value));
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function scaled(value, step, units) {
  let power = 0;
  for (; Math.abs(value) >= step && power < units.length - 1; power++) value /= step;
  return value.toFixed(power ? 1 : 0) + units[power];
}

/** A small change keeps two digits, so that it is never rounded to none. */
export function percent(share) {
  if (share && share < 1e-6) return '<0.0001%';
  return `${share && share < 0.001 ? +(share * 100).toPrecision(2) : (share * 100).toFixed(1)}%`;
}

/** Three significant digits. Values that JSON cannot hold arrive as text, and stay so. */
export function significant(value) {
  if (typeof value !== 'number') return value ?? '';
  const magnitude = Math.abs(value);
  if (magnitude >= 1000) return number(Math.round(value));
  return magnitude && magnitude < 0.001 ? value.toExponential(2) : String(+value.toPrecision(3));
}

/** Control characters are spelt out as Python does, so that a name can neither hide nor reorder other text. */
export function printable(text, multiline = false) {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => {
    if (multiline && '\n\t'.includes(character)) return character;
    const code = character.codePointAt(0);
    const [letter, digits] = code < 0x100 ? ['x', 2] : code < 0x10000 ? ['u', 4] : ['U', 8];
    return `\\${{ '\n': 'n', '\r': 'r', '\t': 't' }[character] ?? letter + code.toString(16).padStart(digits, '0')}`;
  });
}

export const words = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

/** A test for texts that have every word of the query. */
export const wordMatcher = (query) => (text) => words(query).every((word) => text.toLowerCase().includes(word));
