// Workers two by two: who copies whom, who agrees, and who shares tasks.

// A map of the pairs of some workers, or the sentence `flat` where it would be of one colour.
function pairMap(ids, table, unit, flat, lowest) {
  const value = (a, b) => (a === b ? null : table[a][b]);
  const values = table.flatMap((row, a) => row.map((_, b) => value(a, b))).filter((x) => x !== null);
  if (!values.length) return paragraph("No two of them share a task.");
  const range = [Math.min(...values), Math.max(...values)];
  if (range[0] === range[1]) return paragraph(flat(range[0]));
  const names = ids.map((id) => content.workerNames[id]);
  return heatMap({ names, captions: ["Worker", "Partner"], value, range: [lowest ?? range[0], range[1]], unit });
}

const howMany = (ids, which) => (ids.length < content.workerNames.length ? ` (${ids.length} workers: ${which})` : "");

function drawCopies() {
  const { groups, votes, byGold, workers, agreement } = content.panel;
  const section = byId("copies");
  const members = (ids) => ids.flatMap((id, at) => [at ? ", " : "", workerLink(content.workerNames[id])]);
  const items = groups.map((group) =>
    make("li", {}, ...members(group.workers), `: these ${group.workers.length} are worth ${group.worth.toFixed(1)}.`),
  );
  const byCopies = groups.length && paragraph(`Allowing for copies, a task's ${votes[0].toFixed(1)} votes are worth ${votes[1].toFixed(1)}.`);
  const unmeasured = hint("Workers can also share mistakes without copying. It takes random known answers, with some mistakes on them, to measure how much that costs.");
  const columns = [
    workerColumn(),
    workerColumn("Partner", "partner"),
    numberColumn("Shared tasks", "shared_tasks", whole),
    numberColumn("Same answer", "agreement", percent),
    numberColumn("Expected", "expected", percent),
  ];
  section.append(
    make("ul", {}, ...items),
    namedList("copies", columns, ["worker", "partner"], "No copies were found."),
    heading("What the panel is worth"),
    ...(byGold ? [paragraph(`By the known answers: ${byGold}`)] : [byCopies || "", unmeasured]),
  );
  if (content.scale) return; // equal ratings are rare, and say little
  section.append(
    heading(`How often two workers give the same answer, in %${howMany(workers, "copies, then the busiest")}`),
    pairMap(workers, agreement, "%", (x) => `Every two who share a task agree on ${x}% of them.`),
  );
}

function drawOverlap() {
  const [{ workers, shared }, { islands }] = [content.overlap, content.totals];
  byId("overlap").append(
    paragraph(islands > 1 ? `The workers form ${whole(islands)} groups that share no task.` : "Shared tasks link all workers."),
    heading(`Tasks that two workers share${howMany(workers, "the busiest")}`),
    pairMap(workers, shared, "", (x) => `Every two share ${counted(x, "task")}.`, 0),
  );
}
