// The lists of tasks, and why each got its label.

const tasks = records(content.tasks);
const taskIds = new Map(tasks.map((row, id) => [row.task, id]));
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

const taskLink = (text) => (taskIds.has(text) ? jump(name(text), `task=${taskIds.get(text)}`) : name(text));
const taskColumns = [
  textColumn("Task", "task", taskLink),
  textColumn("Label", "label"),
  numberColumn("Confidence", "confidence", percent),
];

function describeTask(id) {
  const { label, confidence, known } = tasks[id];
  if (known) return `The label ${shorten(label)} was given as a known answer.`;
  if (classNames.length === 1) return `The label is ${shorten(label)}, the only class.`;
  if (id in content.ties) {
    const tied = content.ties[id].map((at) => shorten(classNames[at])).join(" and ");
    return `This is a tie between ${tied}, at ${percent(confidence)} each. The label is ${shorten(label)} only because it comes first.`;
  }
  const [own, other] = [percent(confidence), percent(content.cases.probability[id])];
  const rival = shorten(classNames[content.cases.rival[id]]);
  return `The label is ${shorten(label)} (${own}), ${own === other ? "barely " : ""}ahead of ${rival} (${other}).`;
}

function describeDecisions({ accepted, least_cost_label: cheapest, expected_cost: cost }) {
  const accepts = accepted === undefined ? "" : ` It is ${accepted ? "" : "not "}accepted.`;
  return accepts + (cheapest ? ` The label of least expected cost is ${shorten(cheapest)}, at ${cost.toFixed(2)}.` : "");
}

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
  const term = (key, weight) => ({ key, weight, text: [key[0].toUpperCase() + key.slice(1)] });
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

function showTask(id) {
  const [panel, task] = [byId("explanation"), tasks[id]];
  panel.replaceChildren(task ? heading("Task ", task.task.length > 300 ? name(task.task) : task.task) : heading("No task matches"));
  if (!task) return panel;
  if (task.label === null) {
    panel.append(paragraph("This task has no answer, and so no label."));
    return panel;
  }
  panel.append(paragraph(describeTask(id), describeDecisions(task)));
  if (classNames.length > 1) panel.append(ledger(content.cases, id, shorten(task.label)));
  const { voteCases } = content;
  const at = voteCases.of.indexOf(id);
  if (at >= 0) {
    const voted = `${shorten(classNames[voteCases.rival[at]])} (${percent(voteCases.probability[at])})`;
    panel.append(paragraph(`The vote went to a third class, ${voted}.`), ledger(voteCases, at, shorten(task.label)));
  }
  if (!content.followsRule) panel.append(hint("This method has no weights of its own. These come from its confusion matrices."));
  return panel;
}

function drawRelabelling() {
  const ask = (row) => (row.worker === null ? make("em", {}, "a new worker") : workerLink(row.worker));
  const request = [
    { title: "Ask", key: "worker", draw: ask },
    workerColumn("Or else", "alternative"),
    numberColumn("Gain in bits", "gain_bits", (x) => x.toFixed(3)),
  ];
  const settled = content.sure === null ? "Every label is accepted." : "No label is unsure.";
  const empty = content.totals.unsure ? "No further answer is expected to tell anything." : settled;
  byId("relabel").append(namedList("relabel", [...taskColumns, ...request], ["task", "worker"], empty));
}

function drawTasks() {
  const vote = [textColumn("Vote", "vote"), numberColumn("Its share of votes", "vote_share", percent)];
  byId("disagreements").append(
    namedList("disagreements", [...taskColumns, ...vote], ["task", "label"], "Every label agrees with the vote."),
  );
  drawRelabelling();
  const decisions = [
    textColumn("Accepted", "accepted", (yes) => (yes ? "yes" : "no")),
    textColumn("Least cost", "least_cost_label"),
  ].filter(({ key }) => key in content.tasks);
  const show = (row) => showTask(taskIds.get(row?.task));
  if (tasks.length < content.totals.tasks) {
    byId("task-list").append(hint(
      `This page explains ${whole(tasks.length)} of ${whole(content.totals.tasks)} tasks: the first of the lists ` +
      "above, and the least confident." +
      (content.sampled ? "" : " labels.csv has all, and in Python result.explain(task) explains any."),
    ));
  }
  byId("task-list").append(list("tasks", tasks, [...taskColumns, ...decisions], ["task", "label"], show));
  views.set("task", showTask);
  showTask(taskIds.get(content.disagreements.task[0]) ?? 0);
}
