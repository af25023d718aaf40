// The lists of workers and of labelling rules, and their confusion matrices.

const classNames = content.classes.class;
const workerIds = new Map(content.workerNames.map((text, id) => [text, id]));
const workers = records(content.workers);
const percentages = atob(content.confusion.percent);
const cellCounts = new Map(content.confusion.cells.map((cell, at) => [cell, content.confusion.counts[at]]));
const mappedClasses = content.confusion.classes.map((at) => classNames[at]);

const workerLink = (text) => jump(name(text), addressOf("worker", text));
const workerColumn = (title = "Worker", key = "worker") => textColumn(title, key, workerLink);
const flagsColumn = textColumn("Flags", "flags", (text) => make("span", { className: "flag" }, text));
const cellAt = (matrix, truth, answer) => (matrix * mappedClasses.length + truth) * mappedClasses.length + answer;
const countAt = (...place) => cellCounts.get(cellAt(...place)) ?? 0;

function confusionMap(matrix) {
  const given = mappedClasses
    .map((text, answer) => [text, mappedClasses.reduce((sum, _, truth) => sum + countAt(matrix, truth, answer), 0)])
    .filter(([, times]) => times || mappedClasses.length <= ROOMY)
    .map(([text, times]) => `${shorten(text)} (${whole(times)}×)`);
  return make("div", {},
    heatMap({
      names: mappedClasses,
      captions: ["True", "Answer"],
      value: (truth, answer) => percentages.charCodeAt(cellAt(matrix, truth, answer)),
      below: (truth, answer) => `${whole(countAt(matrix, truth, answer))}×`,
      range: [0, 100],
      unit: "%",
    }),
    make("p", { className: "given" }, `Answers given: ${given.join(", ") || "none of these classes"}.`),
  );
}

const WORKER_KEYS = ["worker", "flags", "labels", "same_as_label", "accuracy"];

function describeWorker(row) {
  const [gave, flags] = [`Gave ${counted(row.labels, content.scale ? "rating" : "label")}`, row.flags ? `Flags: ${row.flags}.` : "No flag."];
  const accuracy = `${percent(row.accuracy)} (${percent(row.accuracy_low)} to ${percent(row.accuracy_high)})`;
  const at = content.actions.worker.indexOf(row.worker);
  const action = content.actions.action[at];
  return [
    paragraph(content.scale ? `${gave}. ` : `${gave}, with an accuracy of ${accuracy}. `, flags),
    "bias" in row && "noise_low" in row ? paragraph(describeRater(row)) : "",
    action ? paragraph(make("strong", { className: action }, capital(action)), `: ${content.actions.why[at]}`) : "",
  ];
}

// A list for one worker leaves out the present label, which would sway their answer.
const ASSIGNMENT_KEYS = ["task", "worker"];

function assignmentsOf(text) {
  const own = records(content.relabel).filter((row) => row.worker === text);
  const onclick = () => saveCsv("relabel", ASSIGNMENT_KEYS, own);
  return own.length ? paragraph(make("button", { className: "save", onclick }, `Save the ${counted(own.length, "task")} to ask this worker`)) : "";
}

function matrixOf(text) {
  const at = content.confusion.workers.indexOf(workerIds.get(text));
  return at < 0 ? hint("This page has no room for this worker's matrix. All are in confusion.csv.") : confusionMap(at + 1);
}

function showWorker(text) {
  const [panel, row] = [byId("worker-map"), workers.find(({ worker }) => worker === text)];
  if (!row) panel.replaceChildren(heading(`No worker is named ${text}`), hint("Choose one in the list of workers."));
  else panel.replaceChildren(heading(`Worker ${text}`), ...describeWorker(row), content.scale ? "" : matrixOf(text), assignmentsOf(text));
  return panel;
}

function drawWorkers() {
  const accuracy = [numberColumn("Same as label", "same_as_label", whole), ...intervalColumns("Accuracy", "accuracy")];
  const columns = [
    workerColumn(),
    flagsColumn,
    numberColumn("Labels", "labels", whole),
    ...(content.scale ? [] : accuracy),
    ...ownColumns(content.workers, WORKER_KEYS),
  ];
  if (content.hasGold && !content.scale) {
    byId("workers").append(hint("The intervals rest on the known answers. They are wide for a worker who met few."));
  }
  byId("workers").append(list("workers", workers, columns, ["worker", "flags"], { opens: true }));
  byId("crowd-map")?.append(heading("All workers"), confusionMap(0));
  if (mappedClasses.length < classNames.length) {
    byId("confusion").append(hint(`These are the ${mappedClasses.length} commonest classes.`));
  }
  views.set("worker", showWorker);
  showWorker(content.actions.worker[0] ?? workers[0].worker);
}

function drawRecall() {
  if (!content.recall) return byId("recall")?.remove();
  const columns = [workerColumn(), textColumn("Class", "class"), textColumn("Measure", "measure"), ...intervalColumns("Right", "recall")];
  byId("recall").append(namedList("recall", columns, ["worker", "class", "measure"], "", { chosen: "class", chosenKeys: Object.keys(content.recall) }));
}

function drawRules() {
  if (!content.rules) return byId("rules").remove();
  const columns = [
    workerColumn("Rule"),
    textColumn("Class", "class"),
    numberColumn("Coverage", "coverage", percent),
    numberColumn("Overlap", "overlap", percent),
    numberColumn("Conflict", "conflict", percent),
    ...intervalColumns("Precision", "precision"),
  ];
  byId("rules").append(namedList("rules", columns, ["worker", "class"]));
}
