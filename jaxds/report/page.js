// Draws the report. Names reach the page only as text nodes and titles, never as markup.
"use strict";

const content = JSON.parse(document.getElementById("content").textContent);
const PAGE = 15; // rows drawn at a time, which keeps thousands of workers quick
const NUMBERED = 12; // rows of a heat map whose cells still hold their numbers
const collator = new Intl.Collator("en", { numeric: true });

const byId = (id) => document.getElementById(id);
const whole = (x) => x.toLocaleString("en");
const percent = (x) => (x === null ? "" : `${(100 * x).toFixed(1)}%`);
const name = (text) => make("span", { className: "name", title: text ?? "" }, text ?? "");
const hint = (text) => make("p", { className: "hint" }, text);
const scrolling = (table) => make("div", { className: "scroll" }, table);
const link = (text, onclick) => make("button", { className: "link", onclick }, name(text));

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function records(columns) {
  const keys = Object.keys(columns);
  return columns[keys[0]].map((_, at) => Object.fromEntries(keys.map((k) => [k, columns[k][at]])));
}

// Bars on a scale from 0 to 1, each given as [from, to, class].
function track(...bars) {
  const marks = bars.map(([from, to, className = ""]) =>
    make("i", { className, style: `left:${100 * from}%;width:${100 * (to - from)}%` }),
  );
  return make("div", { className: "track" }, ...marks);
}

// A column has a title, the key that it sorts by, and a function that draws a row's cell.
const textColumn = (title, key, draw = (row) => name(row[key])) => ({ title, key, draw });
const numberColumn = (title, key, format) => ({
  title, key, className: "number", draw: (row) => format(row[key], row),
});

function intervalColumns(title, key) {
  const [low, high] = [`${key}_low`, `${key}_high`];
  return [
    numberColumn(title, key, percent),
    numberColumn("95% interval", low, (x, row) => `${percent(x)} to ${percent(row[high])}`),
    { draw: (row) => track([row[low], row[high], "range"], [row[key], row[key]]) },
  ];
}

function compare(a, b) {
  return typeof (a ?? b) === "string" ? collator.compare(a ?? "", b ?? "") : a - b;
}

// A table that sorts, filters and pages. `searched` names the keys that the filter reads.
function list(rows, columns, searched) {
  let [query, first] = ["", 0];
  const [body, place] = [make("tbody"), make("span")];
  const turn = (text, by) => make("button", { onclick: () => draw(first + by) }, text);
  const [previous, next] = [turn("Previous", -PAGE), turn("Next", PAGE)];

  function draw(start) {
    first = start;
    const kept = rows.filter((row) => searched.some((k) => (row[k] ?? "").toLowerCase().includes(query)));
    const shown = kept.slice(first, first + PAGE);
    const cell = (row, column) => make("td", { className: column.className ?? "" }, column.draw(row));
    body.replaceChildren(...shown.map((row) => make("tr", {}, ...columns.map((c) => cell(row, c)))));
    place.textContent = kept.length
      ? `${whole(first + 1)} to ${whole(first + shown.length)} of ${whole(kept.length)}`
      : "No match";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= kept.length;
  }

  function sort(heading, key) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    rows = rows.toSorted((a, b) => sign * compare(a[key], b[key]));
    draw(0);
  }

  const headings = columns.map(({ title, key, className = "" }) => {
    const heading = make("th", { className, scope: "col" });
    if (key) heading.append(make("button", { onclick: () => sort(heading, key) }, title));
    return heading;
  });
  const label = `Find ${searched.join(" or ")}`;
  const search = make("input", { type: "search", placeholder: label, ariaLabel: label });
  search.oninput = () => {
    query = search.value.trim().toLowerCase();
    draw(0);
  };
  draw(0);
  const table = make("table", { className: "list" }, make("thead", {}, make("tr", {}, ...headings)), body);
  const controls = make("div", { className: "controls" }, search, previous, next, place);
  return make("div", {}, rows.length > PAGE ? controls : "", scrolling(table));
}

// `value(row, column)` gives a number up to `top`, or null for a blank cell.
function heatMap(names, value, top, describe) {
  const dense = names.length > NUMBERED;
  function cell(row, column) {
    const x = value(row, column);
    if (x === null) return make("td");
    const lightness = 97 - (67 * x) / top;
    const style = `background:hsl(212 64% ${lightness}%);color:${lightness < 50 ? "#fff" : "#000"}`;
    return make("td", { style, title: describe(names[row], names[column], x) }, dense ? "" : whole(x));
  }
  const heading = (text, scope) => make("th", { scope }, name(text));
  const head = make("tr", {}, make("th"), ...names.map((text) => heading(text, "col")));
  const rows = names.map((text, row) =>
    make("tr", {}, heading(text, "row"), ...names.map((_, column) => cell(row, column))),
  );
  const className = dense ? "heat dense" : "heat";
  return scrolling(make("table", { className }, make("thead", {}, head), make("tbody", {}, ...rows)));
}

const classNames = content.classes.class;
const workers = records(content.workers);
const tasks = records(content.tasks);
const percentages = atob(content.confusion.percent);

function confusionMap(matrix) {
  const names = content.confusion.classes.map((at) => classNames[at]);
  const size = names.length;
  const value = (truth, answer) => percentages.charCodeAt((matrix * size + truth) * size + answer);
  return heatMap(names, value, 100, (truth, answer, x) => `true ${truth}, answer ${answer}: ${x}%`);
}

function showWorker(id) {
  const at = content.confusion.workers.indexOf(id);
  byId("worker-map").replaceChildren(
    make("h3", {}, `Worker ${content.workerNames[id]}`),
    at < 0 ? hint("This page holds the busiest workers' matrices. All are in confusion.csv.") : confusionMap(at + 1),
  );
}

function jumpingLink(text, show, target) {
  return link(text, () => {
    show();
    byId(target).scrollIntoView({ block: "nearest" });
  });
}

const workerLink = (id) => jumpingLink(content.workerNames[id], () => showWorker(id), "worker-map");

function describeTask(task) {
  if (task.label === null) return "This task has no answer, and so no label.";
  if (task.gold) return `The label ${task.label} was given as a known answer.`;
  if (classNames.length === 1) return `The label is ${task.label}, the only class.`;
  const second = `${task.rival} (${percent(task.rival_probability)})`;
  return `The label is ${task.label} (${percent(task.confidence)}), ahead of ${second}.`;
}

function showTask(id) {
  const task = tasks.find((row) => row.id === id);
  const answers = task.answers
    .map(([id, answer, weight]) => ({ id, worker: content.workerNames[id], answer: classNames[answer], weight }))
    .sort((a, b) => b.weight - a.weight);
  const span = 2 * Math.max(0.01, ...answers.map((row) => Math.abs(row.weight)));
  const bar = ({ weight }) =>
    track(weight < 0 ? [0.5 + weight / span, 0.5, "against"] : [0.5, 0.5 + weight / span]);
  const columns = [
    textColumn("Worker", "worker", (row) => workerLink(row.id)),
    textColumn("Answer", "answer"),
    numberColumn("Weight", "weight", (x) => `${x > 0 ? "+" : ""}${x.toFixed(2)}`),
    { draw: bar },
  ];
  const remarks = [
    `A weight, in ${content.unit}, is what that answer alone says for ${task.label} against ${task.rival}.`,
    task.depth > answers.length ? `These are the ${answers.length} heaviest of ${whole(task.depth)} answers.` : "",
    content.followsRule ? "" : "This method has no weights of its own; these come from its confusion matrices.",
  ];
  byId("explanation").replaceChildren(
    make("h3", {}, `Task ${task.task}`),
    make("p", {}, describeTask(task)),
    list(answers, columns, ["worker", "answer"]),
    hint(remarks.join(" ")),
  );
}

const taskColumns = [
  textColumn("Task", "task", (row) => jumpingLink(row.task, () => showTask(row.id), "explanation")),
  textColumn("Label", "label"),
  numberColumn("Confidence", "confidence", percent),
];

function drawClasses() {
  const columns = [
    textColumn("Class", "class"),
    numberColumn("Tasks labelled", "tasks", whole),
    ...intervalColumns("Share", "share"),
  ];
  byId("classes").append(list(records(content.classes), columns, ["class"]));
}

function drawWorkers() {
  const columns = [
    textColumn("Worker", "worker", (row) => workerLink(row.id)),
    numberColumn("Labels", "labels", whole),
    ...intervalColumns("Accuracy", "accuracy"),
    textColumn("Flags", "flags", (row) => make("span", { className: "flag" }, row.flags ?? "")),
  ];
  byId("workers").append(list(workers, columns, ["worker", "flags"]));
  byId("crowd-map").append(make("h3", {}, "All workers"), confusionMap(0));
  const shown = content.confusion.classes.length;
  if (shown < classNames.length) byId("confusion").append(hint(`These are the ${shown} commonest classes.`));
  const drawn = new Set(content.confusion.workers);
  showWorker(workers.findLast((row) => drawn.has(row.id)).id);
}

// Adds a table to a section, or says that it is empty, and says if it is cut short.
function drawList(section, columns, searched, empty, key = section) {
  const [rows, total] = [records(content[key]), content.totals[key]];
  byId(section).append(rows.length ? list(rows, columns, searched) : make("p", {}, empty));
  if (total > rows.length) {
    byId(section).append(hint(`These are the first ${whole(rows.length)} of ${whole(total)}.`));
  }
}

function drawTasks() {
  const vote = [textColumn("Vote", "vote"), numberColumn("Its share of votes", "vote_share", percent)];
  drawList("disagreements", [...taskColumns, ...vote], ["task", "label"], "Every label agrees with the vote.");
  const request = [
    textColumn("Ask", "worker", (row) => (row.worker === null ? make("em", {}, "a new worker") : name(row.worker))),
    textColumn("Or else", "alternative"),
    numberColumn("Gain in bits", "gain_bits", (x) => x.toFixed(3)),
  ];
  drawList("relabel", [...taskColumns, ...request], ["task", "worker"], "No further answer is expected to tell anything.");
  byId("task-list").append(list(tasks, taskColumns, ["task", "label"]));
  if (tasks.length < content.totals.tasks) {
    byId("task-list").append(hint(
      `This page holds ${whole(tasks.length)} of ${whole(content.totals.tasks)} tasks: those listed above, ` +
      "and the least confident. In Python, result.explain(task) explains any.",
    ));
  }
  showTask(content.disagreements.id[0] ?? tasks[0].id);
}

function drawOverlap() {
  const { shared } = content.overlap;
  const names = content.overlap.workers.map((id) => content.workerNames[id]);
  const value = (a, b) => (a === b ? null : shared[a][b]);
  const top = Math.max(1, ...shared.flatMap((row, a) => row.map((_, b) => value(a, b))));
  const { groups } = content.totals;
  const whom = names.length < workers.length ? `the ${names.length} busiest workers` : "the workers";
  byId("overlap").append(
    make("p", {}, groups > 1 ? `The workers form ${whole(groups)} groups that share no task.` : "Shared tasks link all workers."),
    make("h3", {}, `Tasks shared by each two of ${whom} (the darkest is ${whole(top)})`),
    heatMap(names, value, top, (a, b, x) => `${a} and ${b}: ${whole(x)}`),
    make("h3", {}, "Pairs that agree more than independent workers would"),
  );
  const columns = [
    textColumn("Worker", "worker"),
    textColumn("Partner", "partner"),
    numberColumn("Shared tasks", "shared_tasks", whole),
    numberColumn("Same answer", "agreement", percent),
    numberColumn("Expected", "expected", percent),
  ];
  drawList("overlap", columns, ["worker", "partner"], "None was found.", "copies");
}

// Buttons, because in a notebook's frame a link to a fragment would load the notebook itself.
for (const section of document.querySelectorAll("section")) {
  document.querySelector("nav").append(link(section.querySelector("h2").textContent, () => section.scrollIntoView()));
}
drawClasses();
drawWorkers();
drawTasks();
drawOverlap();
