// Ratings on a scale: a task's expected rating and the ratings given, and a rater's own line.

const [lowest, highest] = content.scale?.ends ?? [0, 1];
const onScale = (x) => (x - lowest) / (highest - lowest);
const rating = (x) => x.toFixed(Math.max(0, 3 - Math.floor(Math.log10(highest - lowest))));

function ratingInterval({ expected_rating: mean, rating_spread: spread }) {
  const reach = content.scale.spreads * spread;
  return [Math.max(lowest, mean - reach), Math.min(highest, mean + reach)];
}

const ratingColumns = [
  numberColumn("Expected rating", "expected_rating", rating),
  numberColumn("Interval", "rating_spread", (_, row) => ratingInterval(row).map(rating).join(" to ")),
];

// `answers` holds, for each rating of the task, what stands for its rater and the number.
function explainRating(task, answers, hidden) {
  const [low, high] = ratingInterval(task);
  const mark = (x) => [onScale(x), onScale(x)];
  const columns = [
    { draw: (row) => row.who },
    { className: "number", draw: (row) => row.shown },
    { draw: (row) => track(...row.bars) },
  ];
  const rows = answers
    .toSorted((a, b) => a[1] - b[1])
    .map(([who, x]) => tableRow({ who, shown: String(x), bars: [mark(x)] }, columns));
  const bars = [[onScale(low), onScale(high), "range"], mark(task.expected_rating)];
  const total = tableRow({ who: "Expected", shown: rating(task.expected_rating), bars }, columns);
  const head = ["Rater", "Rating", `${lowest} to ${highest}`].map((text, at) =>
    make("th", { scope: "col", className: columns[at].className ?? "" }, text));
  return [
    paragraph(task.known
      ? `The rating ${task.label} was given as a known answer.`
      : `The expected rating is ${rating(task.expected_rating)}, and the true one probably lies between ${rating(low)} and ${rating(high)}.`,
    ),
    make("table", { className: "list ratings" },
      make("thead", {}, make("tr", {}, ...head)),
      make("tbody", {}, ...rows),
      make("tfoot", {}, Object.assign(total, { className: "total" })),
    ),
    hint("Ratings are shown as they were rounded to the scale's points.", hidden ? ` ${whole(hidden)} more are not listed.` : ""),
  ];
}

function describeRater(row) {
  const interval = (key) => (row[`${key}_low`] === null ? "" : ` (${figure(row[`${key}_low`])} to ${figure(row[`${key}_high`])})`);
  return `Their bias against the average rater is ${row.bias > 0 ? "+" : ""}${figure(row.bias)} points${interval("bias")}, ` +
    `their slope ${figure(row.slope)}${interval("slope")}, and their noise ${figure(row.noise)} points${interval("noise")}.`;
}
