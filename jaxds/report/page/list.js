// A table that sorts, searches, pages, shows all its rows and saves them as CSV.

const PAGE = 15; // rows drawn at a time, which keeps thousands of workers quick
const PRINTED = 30; // rows of each list on paper
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const collator = new Intl.Collator("en", { numeric: true });

// A column has a title, the key that it sorts by, and a function that draws a row's cell.
const textColumn = (title, key, draw = name) => ({
  title, key, draw: (row) => (row[key] === null ? "" : draw(row[key], row)),
});
const numberColumn = (title, key, format) => ({ ...textColumn(title, key, format), className: "number" });

function intervalColumns(title, key, format = percent, place = (x) => x) {
  const [low, high] = [`${key}_low`, `${key}_high`];
  return [
    numberColumn(title, key, format),
    numberColumn("95% interval", low, (x, row) => `${format(x)} to ${format(row[high])}`),
    { draw: (row) => track([place(row[low]), place(row[high]), "range"], [place(row[key]), place(row[key])]) },
  ];
}

// Names that are numbers come first, by their value.
function compare(a, b) {
  if (typeof a !== "string") return a - b;
  const [x, y] = [a, b].map((text) => text.replace("−", "-"));
  const [first, second] = [NUMBER.test(x), NUMBER.test(y)];
  return (first && second ? x - y : second - first) || collator.compare(a, b);
}

// The rows that hold the query: exact matches first, then those that start with it.
function matching(rows, searched, query) {
  if (!query) return rows;
  const lower = query.toLowerCase();
  function closeness(text) {
    const folded = (text ?? "").toLowerCase();
    const tests = [text === query, folded === lower, folded.startsWith(lower), folded.includes(lower), true];
    return tests.indexOf(true);
  }
  return rows
    .map((row) => [row, Math.min(...searched.map((key, at) => closeness(row[key]) + at / searched.length))])
    .filter(([, rank]) => rank < 4)
    .sort((a, b) => a[1] - b[1])
    .map(([row]) => row);
}

const isFormula = (x) => typeof x === "string" && /^(\s*[=+@-]|[\t\r])/.test(x) && !NUMBER.test(x);

// Returns whether a cell got an apostrophe, which keeps a spreadsheet from running it.
function saveCsv(file, keys, rows) {
  const cell = (x) => (typeof x === "string" ? `"${isFormula(x) ? "'" : ""}${x.replaceAll('"', '""')}"` : (x ?? ""));
  const lines = [keys.join(), ...rows.map((row) => keys.map((key) => cell(row[key])).join())];
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
  make("a", { href, download: `${file}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return rows.some((row) => keys.some((key) => isFormula(row[key])));
}

function tableRow(row, columns) {
  const cells = columns.map(({ title, className = "", draw }) => {
    const cell = make("td", { className }, draw(row));
    if (title) cell.dataset.title = title;
    return cell;
  });
  return make("tr", {}, ...cells);
}

// Writes a column's figures alike, with about three digits for the typical one.
function formatOf(values) {
  const sizes = values.filter(Boolean).map(Math.abs).sort((a, b) => a - b);
  const decimals = 2 - Math.floor(Math.log10(sizes[Math.floor(0.9 * sizes.length)] ?? 1));
  return (x) => x.toFixed(Math.max(0, decimals));
}

// The columns that a model adds to a table, such as a worker's competence.
const ownColumns = (table, usual) => Object.keys(table)
  .filter((key) => !usual.includes(key) && !/_(low|high)$/.test(key))
  .map((key) => {
    const format = formatOf(table[key]);
    const interval = (low, high) => (low === undefined || low === null ? "" : make("small", {}, `${format(low)} to ${format(high)}`));
    return numberColumn(capital(key), key, (x, row) => make("span", {}, format(x), interval(row[`${key}_low`], row[`${key}_high`])));
  });

// A menu of the values in one column, with how often each occurs.
function chooser(rows, key, onchange) {
  const groups = [...Map.groupBy(rows.filter((row) => row[key] !== null), (row) => row[key])];
  const options = groups
    .sort(([a], [b]) => compare(a, b))
    .map(([text, own]) => new Option(`${shorten(text)} (${whole(own.length)})`, text));
  return make("select", { ariaLabel: `Only one ${key}`, onchange }, new Option(`Every ${key}`, ""), ...options);
}

// `searched` names the keys that the search reads. With `opens`, a search also shows its best
// match. With `chosen`, a menu keeps the rows that have one value of that key,
// and those are saved with only the `chosenKeys`. With `limited`, a field keeps the first so many.
function list(file, rows, columns, searched, { opens, chosen, chosenKeys, limited } = {}) {
  let [kept, first, size] = [rows, 0, PAGE];
  const [body, place] = [make("tbody"), make("span", { role: "status" })];
  const button = (text, onclick) => make("button", { onclick }, text);
  const previous = button("Previous", () => turn(-PAGE, previous, next));
  const next = button("Next", () => turn(PAGE, next, previous));
  const all = button("Show all", () => {
    size = size === PAGE ? rows.length : PAGE;
    all.textContent = size === PAGE ? "Show all" : `Show ${PAGE}`;
    draw(0);
  });
  const save = button("Save as CSV", () => {
    const guarded = saveCsv(file, menu.value ? chosenKeys : Object.keys(rows[0]), kept);
    place.textContent = `Saved ${counted(kept.length, "row")}.`;
    if (guarded) place.append(" A name that a spreadsheet would run as a formula has an apostrophe in front.");
  });

  function draw(start) {
    first = start;
    show(kept.slice(first, first + size), first);
  }

  function show(shown, from) {
    body.replaceChildren();
    for (const row of shown) body.append(tableRow(row, columns));
    place.textContent = kept.length
      ? `${whole(from + 1)} to ${whole(from + shown.length)} of ${whole(kept.length)}`
      : "No match";
    previous.disabled = first === 0;
    next.disabled = first + size >= kept.length;
  }

  function turn(by, pressed, other) {
    draw(first + by);
    if (pressed.disabled) other.focus(); // a disabled button would drop the keyboard's place
  }

  function sort(cell, key) {
    const sign = cell.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    cell.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = ({ [key]: a }, { [key]: b }) =>
      (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b));
    [rows, kept] = [rows.toSorted(order), kept.toSorted(order)];
    draw(0);
  }

  const headings = columns.map(({ title, key, className = "" }) => {
    const cell = make("th", { className, scope: "col" });
    if (key) cell.append(button(title, () => sort(cell, key)));
    return cell;
  });
  const label = `Find ${searched.join(" or ")}`;
  const search = make("input", { type: "search", placeholder: label, ariaLabel: label });
  const menu = chosen ? chooser(rows, chosen, filter) : "";
  const most = limited ? make("input", { type: "number", min: 1, placeholder: "First N", ariaLabel: "Keep the first N rows", oninput: filter }) : "";

  function filter() {
    const own = menu.value ? rows.filter((row) => row[chosen] === menu.value) : rows;
    kept = matching(own, searched, search.value.trim()).slice(0, most.value > 0 ? most.value : undefined);
    draw(0);
  }

  search.oninput = () => {
    filter();
    const [query, best] = [search.value.trim(), kept[0]?.[searched[0]]];
    if (opens && query) stay(addressOf(searched[0], best ?? query));
  };
  addEventListener("beforeprint", () => show(kept.slice(0, Math.max(size, PRINTED)), 0));
  addEventListener("afterprint", () => draw(first));
  draw(0);
  const head = make("thead", {}, make("tr", {}, ...headings));
  const paging = rows.length > PAGE ? [search, most, previous, next, all] : [];
  const controls = make("div", { className: "controls" }, ...paging, menu.length > 2 ? menu : "", save, place);
  return make("div", {}, controls, scrolling(make("table", { className: "list cards" }, head, body)));
}

// One of the result's tables as a list, with a sentence if it is empty or cut short.
function namedList(key, columns, searched, empty, options) {
  const [rows, total] = [options?.rows ?? records(content[key]), content.totals[key]];
  if (!rows.length) return paragraph(empty);
  const cut = total > rows.length && hint(
    `This page holds the first ${whole(rows.length)} of ${whole(total)} rows. ` +
    (content.sampled ? "" : `In Python, result.to_polars("${key}") has all.`),
  );
  return make("div", {}, cut || "", list(key, rows, columns, searched, options));
}
