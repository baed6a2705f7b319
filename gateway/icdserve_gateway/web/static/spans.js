// Locate spans of text: `{section, start, end, text}`, with offsets in UTF-16 units.

/** The characters compared before and after a span, from the strictest match to the loosest. */
const CONTEXT_WIDTHS = [[40, 40], [40, 0], [0, 40], [12, 12], [12, 0], [0, 12], [3, 3], [3, 0], [0, 3], [0, 0]];
const INSIDE_WORD = /^[\p{Script=Latin}\p{Script=Cyrillic}\p{Script=Greek}]{2}$/u;

export const overlaps = (a, b) => a.section === b.section && a.start < b.end && b.start < a.end;

/** Return the number of leading `items` that satisfy `predicate`, by binary search. */
export function countLeading(items, predicate) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (predicate(items[middle], middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Return converters between UTF-16 offsets in `sections` and the API's code point offsets. */
export function createOffsetConverter(sections) {
  const pairs = sections.map(({ text }) =>
    Array.from(text.matchAll(/[\u{10000}-\u{10ffff}]/gu), ({ index }) => index),
  );
  const toUnits = (section, offset) =>
    offset + countLeading(pairs[section], (unit, index) => unit - index < offset);
  const toPoints = (section, offset) => offset - countLeading(pairs[section], (unit) => unit < offset);
  return {
    fromCodePoints(span) {
      const [start, end] = [span.start, span.end].map((offset) => toUnits(span.section, offset));
      return { ...span, start, end, text: sections[span.section].text.slice(start, end) };
    },
    toCodePoints: ({ section, start, end }) => ({
      section,
      start: toPoints(section, start),
      end: toPoints(section, end),
    }),
  };
}

/** Return every occurrence of `text` in `sections` as a span. */
export function findOccurrences(sections, text, flags = "") {
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), `gu${flags}`);
  return sections.flatMap((each, section) =>
    Array.from(each.text.matchAll(pattern), ({ 0: text, index: start }) => ({
      section,
      start,
      end: start + text.length,
      text,
    })),
  );
}

/**
 * Return a function that maps a span of `oldSections` to `newSections`, or to null if it was deleted.
 *
 * Occurrences of the span's text are paired by the text around them. Only the two versions are
 * compared, so undo, cut and paste, and a change of layout need no special handling.
 */
export function createSpanMapper(oldSections, newSections) {
  const pairsByText = new Map();
  return (span) => {
    if (oldSections[span.section].text === newSections[span.section]?.text) return span;
    if (!pairsByText.has(span.text)) {
      pairsByText.set(span.text, pairOccurrences(oldSections, newSections, span.text));
    }
    const target = pairsByText.get(span.text).get(getPosition(span));
    return target ? { ...span, ...target } : null;
  };
}

const getPosition = ({ section, start }) => `${section}:${start}`;

function pairOccurrences(oldSections, newSections, text) {
  const pairs = new Map();
  const sources = new Set(findOccurrences(oldSections, text));
  const targets = new Set(findOccurrences(newSections, text));
  for (const widths of CONTEXT_WIDTHS) {
    const candidates = Map.groupBy([...targets].reverse(), (span) => getContext(newSections, span, widths));
    for (const source of sources) {
      const context = getContext(oldSections, source, widths);
      const target = context && candidates.get(context)?.pop();
      if (!target) continue;
      pairs.set(getPosition(source), target);
      sources.delete(source);
      targets.delete(target);
    }
  }
  return pairs;
}

/** Return a key for the text around a span, or null if a one-sided context is too short to compare. */
function getContext(sections, { section, start, end }, [widthBefore, widthAfter]) {
  const { text } = sections[section];
  const before = text.slice(Math.max(start - widthBefore, 0), start);
  const after = text.slice(end, end + widthAfter);
  const isOneSided = !widthBefore || !widthAfter;
  if (isOneSided && before.length + after.length < widthBefore + widthAfter) return null;
  const splitsWord = [start, end].map((offset) => INSIDE_WORD.test(text.substring(offset - 1, offset + 1)));
  return JSON.stringify([before, after, splitsWord]);
}
