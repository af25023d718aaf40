// The lists of workers and of labelling rules, and their confusion matrices.

const classNames = content.classes.class;
const workerIds = new Map(content.workerNames.map((text, id) => [text, id]));
const percentages = atob(content.confusion.percent);
const cellCounts = new Map(content.confusion.cells.map((cell, at) => [cell, content.confusion.counts[at]]));
const mappedClasses = content.confusion.classes.map((at) => classNames[at]);

const workerLink = (text) => jump(name(text), `worker=${workerIds.get(text)}`);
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

function showWorker(id) {
  const [panel, text] = [byId("worker-map"), content.workerNames[id]];
  const at = content.confusion.workers.indexOf(id);
  const absent = hint("This page has no room for this worker's matrix. All are in confusion.csv.");
  if (text === undefined) panel.replaceChildren(heading("No worker matches"));
  else panel.replaceChildren(heading(`Worker ${text}`), at < 0 ? absent : confusionMap(at + 1));
  return panel;
}

function drawWorkers() {
  const columns = [
    workerColumn(),
    flagsColumn,
    numberColumn("Labels", "labels", whole),
    numberColumn("Same as label", "same_as_label", whole),
    ...intervalColumns("Accuracy", "accuracy"),
  ];
  const show = (row) => showWorker(workerIds.get(row?.worker));
  if (content.hasGold) {
    byId("workers").append(hint("Accuracies rest on the known answers. A worker who met none has an interval from 0 to 100%."));
  }
  byId("workers").append(list("workers", records(content.workers), columns, ["worker", "flags"], show));
  byId("crowd-map").append(heading("All workers"), confusionMap(0));
  if (mappedClasses.length < classNames.length) {
    byId("confusion").append(hint(`These are the ${mappedClasses.length} commonest classes.`));
  }
  views.set("worker", showWorker);
  show({ worker: content.actions.worker[0] ?? content.workers.worker[0] });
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
