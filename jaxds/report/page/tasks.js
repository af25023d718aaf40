// The lists of tasks, and why each got its label.

const tasks = records(content.tasks);
const taskIds = new Map(tasks.map((row, id) => [row.task, id]));
const allExplained = tasks.length === content.totals.tasks && !content.sampled;

const taskLink = (text) => (taskIds.has(text) ? jump(name(text), addressOf("task", text)) : name(text));
const labelColumns = [textColumn("Label", "label"), numberColumn("Confidence", "confidence", percent)];
const taskColumns = [textColumn("Task", "task", taskLink), ...(content.scale ? ratingColumns : labelColumns)];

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

function explainLabel(id) {
  const [{ voteCases }, { label, expected_rating: mean, rating_spread: spread }] = [content, tasks[id]];
  const parts = [paragraph(describeTask(id))];
  if (mean !== undefined) parts.push(paragraph(`The expected rating is ${figure(mean)}, give or take ${spread.toFixed(2)}.`));
  if (classNames.length > 1) parts.push(ledger(content.cases, id, shorten(label)));
  const at = voteCases.of.indexOf(id);
  if (at >= 0) {
    const voted = `${shorten(classNames[voteCases.rival[at]])} (${percent(voteCases.probability[at])})`;
    parts.push(paragraph(`The vote went to a third class, ${voted}.`), ledger(voteCases, at, shorten(label)));
  }
  if (!content.exact) parts.push(hint("This method has no weights of its own. These come from its confusion matrices."));
  return parts;
}

function explainTask(id) {
  if (tasks[id].label === null) return [paragraph("This task has no answer, and so no label.")];
  if (!content.scale) return explainLabel(id);
  const { ends, depth, worker, answer } = content.cases;
  const [from, to] = [ends[id - 1] ?? 0, ends[id]];
  const answers = worker.slice(from, to).map((x, at) => [workerLink(content.workerNames[x]), Number(classNames[answer[from + at]])]);
  return explainRating(tasks[id], answers, depth[id] - answers.length);
}

function showTask(text) {
  const [panel, id] = [byId("explanation"), taskIds.get(text)];
  const title = text.length > 300 ? name(text) : text;
  if (id !== undefined) {
    const [first, ...rest] = explainTask(id);
    first.append(describeDecisions(tasks[id]));
    panel.replaceChildren(heading("Task ", title), first, ...rest);
  } else if (allExplained) {
    panel.replaceChildren(heading("No task is named ", title), hint("Choose one in the list."));
  } else {
    panel.replaceChildren(heading("This page does not explain a task named ", title), hint(beyondThisPage()));
  }
  return panel;
}

const beyondThisPage = () => `labels.csv has every task${content.sampled ? "" : ", and in Python result.explain(task) explains any"}.`;

function drawRelabelling() {
  const { totals, commands, accepts } = content;
  const nobody = ["someone new", "a person to check"];
  const rows = records(content.relabel).map(({ for_person: forPerson, ...row }) => ({ ...row, worker: row.worker ?? nobody[Number(forPerson)] }));
  const request = [
    { title: "Ask", key: "worker", draw: ({ worker }) => (workerIds.has(worker) ? workerLink(worker) : make("em", {}, worker)) },
    workerColumn("Or else", "alternative"),
    numberColumn("Gain in bits", "gain_bits", (x) => x.toFixed(3)),
  ];
  const empty = accepts ? "Every label is accepted." : "No label is unsure.";
  const notes = [
    totals.forPerson && paragraph(
      `${whole(totals.forPerson)} of these ${counted(totals.relabel, "task")} are for a person to check: every trusted ` +
      "worker has already answered them, or another answer would tell next to nothing. The menu lists them apart.",
    ),
    totals.relabel > totals.forPerson && hint("For a set budget: ", code(commands.queue)),
  ];
  byId("relabel").append(
    ...notes.filter(Boolean),
    namedList("relabel", [...taskColumns, ...request], ["task", "worker"], empty, { rows, limited: true, chosen: "worker", chosenKeys: ASSIGNMENT_KEYS }),
  );
}

function drawTasks() {
  const vote = [textColumn("Vote", "vote"), numberColumn("Its share of votes", "vote_share", percent)];
  byId("disagreements")?.append(
    namedList("disagreements", [...taskColumns, ...vote], ["task", "label"], "Every label agrees with the vote."),
  );
  drawRelabelling();
  const decisions = [
    textColumn("Accepted", "accepted", (yes) => (yes ? "yes" : "no")),
    textColumn("Least cost", "least_cost_label"),
  ].filter(({ key }) => key in content.tasks);
  const own = ownColumns(content.tasks, [
    ...[...labelColumns, ...ratingColumns, ...decisions].map(({ key }) => key), "task", "known", "expected_cost",
  ]);
  if (tasks.length < content.totals.tasks) {
    byId("task-list").append(hint(
      `This page explains ${whole(tasks.length)} of ${whole(content.totals.tasks)} tasks: the first of the lists ` +
      `above, and the least sure. ${beyondThisPage()}`,
    ));
  }
  byId("task-list").append(list("tasks", tasks, [...taskColumns, ...own, ...decisions], ["task", "label"], { opens: true }));
  views.set("task", showTask);
  showTask((content.scale ? null : content.disagreements.task[0]) ?? tasks[0].task);
}
