// Why a task got its label: the terms that add up to its log-odds.

const SHARE = "class share";
const TERMS = {
  [SHARE]: "how much commoner the label's class is, before any answer",
  "task prior": "what the task's features, or a model's probabilities for it, say",
  "discount for shared errors": "workers here tend to err together, so many answers count for less than their sum",
  "mix with the vote": "the plain vote gets a share of the say, in case the model is wrong",
  "correction from known answers": "what the checked tasks showed of the model's bias",
  "known answer": "the class was given, which overrides all else",
  "rest of the method": "what this method does beyond adding up answers",
};

// The rows of one explanation, which add up to its total. A null weight is infinite.
function termsOf(cases, at) {
  const answers = [];
  for (let row = cases.ends[at - 1] ?? 0; row < cases.ends[at]; row++) {
    const [id, answer, weight] = [cases.worker[row], classNames[cases.answer[row]], cases.weight[row]];
    const discount = id in content.panel.weights ? ` (counts as ${content.panel.weights[id]} of a worker)` : "";
    answers.push({ weight, text: [workerLink(content.workerNames[id]), " answered ", name(answer), discount] });
  }
  answers.sort((a, b) => b.weight - a.weight);
  const hidden = cases.depth[at] - answers.length;
  if (hidden) answers.push({ weight: cases.hidden[at], text: [counted(hidden, "lighter answer")] });
  const term = (key, weight) => ({ key, weight, text: [capital(key)] });
  const later = Object.entries(cases.terms).filter(([key, x]) => key !== SHARE && x[at] !== 0);
  const share = content.inVotes ? [] : [term(SHARE, cases.terms[SHARE]?.[at] ?? 0)];
  return [...share, ...answers, ...later.map(([key, x]) => term(key, x[at]))];
}

function describeTotal(total, label, rival) {
  if (total === null) return `The total rules ${rival} out.`;
  if (content.inVotes) return `Weights are in votes, for ${label} and against ${rival}.`;
  const odds = total > 13 ? "over 400,000" : Math.exp(total).toLocaleString("en", { maximumSignificantDigits: 3 });
  const meaning = total === 0 ? "the two are equally likely" : `${label} is ${odds} times as likely as ${rival}`;
  return `A total of ${signed(total, 2)} means that ${meaning}.`;
}

function ledger(cases, at, label) {
  const [rows, total] = [termsOf(cases, at), cases.total[at]];
  const rival = shorten(classNames[cases.rival[at]]);
  const span = 2 * Math.max(0.01, total, ...rows.map((row) => Math.abs(row.weight)));
  const bar = (x) => track(x < 0 ? [0.5 + x, 0.5, "against"] : [0.5, 0.5 + x]);
  const columns = [
    { draw: (row) => make("span", {}, ...row.text) },
    { className: "number", draw: ({ weight }) => (weight === null ? "+∞" : signed(weight, 2)) },
    { draw: ({ weight }) => bar(weight === null ? 0.5 : weight / span) },
  ];
  const head = make("tr", {},
    make("th", { scope: "col" }, `For ${label} (+) or ${rival} (−)`),
    make("th", { scope: "col", className: "number" }, content.inVotes ? "Votes" : jump("Log-odds", "words")),
    make("th"),
  );
  const sum = Object.assign(tableRow({ text: ["Total"], weight: total }, columns), { className: "total" });
  const meanings = rows.filter((row) => row.key in TERMS).map((row) => `${row.text}: ${TERMS[row.key]}.`);
  return make("div", { className: "ledger" },
    make("table", { className: "list" },
      make("thead", {}, head),
      make("tbody", {}, ...rows.map((row) => tableRow(row, columns))),
      make("tfoot", {}, sum),
    ),
    paragraph(describeTotal(total, label, rival)),
    cases === content.cases ? hint(meanings.join(" ")) : "",
  );
}
