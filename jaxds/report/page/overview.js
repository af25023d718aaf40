// What to do, what changed, and the classes and groups. Last, the whole page is drawn.

function nextSteps() {
  const { totals, accepts, hasGold, sampled, commands } = content;
  const step = (...parts) => make("li", {}, ...parts);
  const tally = ["stop", "retrain", "check"]
    .map((action) => [action, content.actions.action.filter((x) => x === action).length])
    .filter(([, workers]) => workers)
    .map(([action, workers]) => `${action} ${whole(workers)}`);
  const unsure = content.scale ? "whose interval is wider than half of the scale" : "with the least confidence";
  const doubt = `${accepts ? "not accepted" : unsure}${sampled && `, in ${sampled}`}`;
  const review = totals.forPerson === totals.relabel ? "Have a person check" : "Relabel";
  const partly = totals.forPerson && totals.forPerson < totals.relabel ? ` Have a person check ${whole(totals.forPerson)} of them.` : "";
  const warnings = byId("warnings").querySelectorAll("li").length;
  const steps = [
    tally.length && step(`Act on the workers who are listed below: ${tally.join(", ")}.`,
      ...(content.actions.action.includes("stop") ? [" To fit without the spammers: ", code(commands.leaveOut)] : [])),
    totals.relabel && step(jump(`${review} ${counted(totals.relabel, "task")}`, "relabel"), ` ${doubt}.${partly}`),
    totals.changes && step(jump(`See ${counted(totals.changes, "change")}`, "changes"), " since the earlier model."),
    warnings && step(jump(`Read ${counted(warnings, "warning")}`, "summary"), " before you use the labels."),
    !hasGold && step("Have some random tasks checked, as no report can see a mistake that all workers share. To draw them: ",
      code(commands.gold)),
  ];
  return make("ul", {}, ...steps.filter(Boolean));
}

function drawActions() {
  const columns = [
    workerColumn(),
    textColumn("Action", "action", (text) => make("strong", { className: text }, text)),
    numberColumn("Labels", "labels", whole),
    textColumn("Why", "why", (text) => make("span", { className: "name long" }, text)),
  ];
  byId("actions").append(
    nextSteps(),
    namedList("actions", columns, ["worker", "action"], "The labels give no reason to stop, retrain or check any worker."),
  );
}

function drawChanges() {
  if (!content.changes) return byId("changes").remove();
  const columns = [
    workerColumn(),
    textColumn("Change", "change"),
    flagsColumn,
    numberColumn("Labels", "labels", whole),
    numberColumn("Accuracy before", "accuracy_before", percent),
    numberColumn("Accuracy now", "accuracy_now", percent),
  ];
  byId("changes").append(namedList("changes", columns, ["worker", "change"], "No new worker, no new flag, and no accuracy fell."));
}

function drawClasses() {
  const columns = [
    textColumn("Class", "class"),
    numberColumn("Tasks labelled", "tasks", whole),
    ...intervalColumns("Share", "share"),
  ];
  byId("classes")?.append(list("classes", records(content.classes), columns, ["class"]));
}

function drawGroups() {
  if (!content.groups) return byId("groups").remove();
  const [group, kind] = [textColumn("Group", "group"), textColumn("Class", "class")];
  const shares = [group, kind, numberColumn("Tasks", "tasks", whole), ...intervalColumns("Share", "share")];
  const graded = "mean" in content.groups;
  if (graded) shares.push(...intervalColumns("Mean grade", "mean", (x) => x.toFixed(2)).slice(0, 2));
  const widest = Math.max(1, ...["difference_low", "difference_high"].flatMap((key) => content.differences[key].map(Math.abs)));
  const gaps = intervalColumns("Difference", "difference", (x) => graded ? signed(x, 2) : signed(100 * x, 1), (x) => (1 + x / widest) / 2);
  const compared = graded ? "mean grade minus the other's" : "share minus the other's, in percentage points";
  byId("groups").append(
    namedList("groups", shares, ["group", "class"], "No task has a group."),
    heading("Differences"),
    hint(`The group's ${compared}. All intervals hold together 95% of the time. Where one holds 0, the two may be equal.`),
    namedList("differences", [group, textColumn("Other", "other"), ...graded ? [] : [kind], ...gaps], ["group", "other"], "There is only one group."),
  );
}

// With known answers, the shares are what a reader came for.
if (content.hasGold) byId("actions").before(...["classes", "groups"].map(byId).filter(Boolean));
drawActions();
drawChanges();
drawClasses();
drawGroups();
drawWorkers();
drawRecall();
drawRules();
drawCopies();
drawTasks();
drawOverlap();
for (const id of content.sampled ? ["rules", "copies", "disagreements", "relabel", "tasks", "overlap"] : []) {
  byId(id)?.querySelector("h2").after(hint(make("strong", {}, `This section rests on ${content.sampled}.`)));
}
if (/identif/i.test(byId("summary").textContent)) {
  byId("summary").append(hint(jump("Identifiable", "words"), " means that the answers alone can tell who is right."));
}
// The folder tells a report's tab from those of other fits to the same file.
const folder = new URLSearchParams(`=${location.pathname.split("/").at(-2) ?? ""}`).get("");
if (folder) document.title = `${folder}: ${document.title}`;
startNavigation();
