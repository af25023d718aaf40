// Long names are shortened to their two ends and the places where they differ from the others.

const LONG = 40; // characters that a name may have and be shown whole
const [HEAD, TAIL, BEFORE, AFTER] = [14, 8, 5, 8]; // characters kept at the ends and around a fork

// For each long name, the positions at which it parts from some other.
function findForks(names) {
  const sorted = [...new Set(names.filter((text) => text.length > LONG))].sort();
  const forks = new Map();
  const pending = sorted.length ? [[0, sorted.length, []]] : [];
  while (pending.length) {
    const [from, to, places] = pending.pop();
    if (to - from === 1) {
      forks.set(sorted[from], places);
      continue;
    }
    let at = places.at(-1) ?? 0;
    while (sorted[from][at] === sorted[to - 1][at]) at++;
    for (let start = from, end = from; start < to; start = end) {
      while (end < to && sorted[end][at] === sorted[start][at]) end++;
      pending.push([start, end, [...places, at]]);
    }
  }
  return forks;
}

const forks = findForks([
  content.workerNames, content.classes.class, content.groups?.group ?? [],
  content.tasks.task, content.relabel.task, content.disagreements.task,
].flat());

function shorten(text) {
  if (text.length <= LONG) return text;
  const around = (forks.get(text) ?? []).map((at) => [at - BEFORE, at + AFTER]);
  let [short, done] = ["", 0];
  for (const [from, to] of [[0, HEAD], ...around, [text.length - TAIL, text.length]]) {
    const start = Math.min(from, text.length - TAIL);
    short += start > done + 2 ? `…${text.slice(start, to)}` : text.slice(done, Math.max(done, to));
    done = Math.max(done, to);
  }
  return short.replace(/\p{Surrogate}/gu, ""); // the half of a character that a cut may leave
}

function name(text) {
  const className = text.length > HEAD ? "name long" : "name";
  return make("span", { className, title: text }, shorten(text));
}
