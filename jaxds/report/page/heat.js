// Square tables whose cells are shaded by their numbers.

const ROOMY = 12; // rows up to which the cells are large

// Headings stand upright if those of over NARROW characters have over WIDE between them.
const [NARROW, WIDE] = [3, 40];

const shade = (tag, level, ...children) =>
  make(tag, { className: "shade", style: `--level:${Math.round(100 * level)}%` }, ...children);

// `value(row, column)` is a number in `range`, or null for a blank. `below` is small text under it.
function heatMap({ names, captions, value, range: [low, high], unit = "", below = () => "" }) {
  function cell(row, column) {
    const x = value(row, column);
    if (x === null) return make("td");
    const small = below(row, column);
    const drawn = shade("td", (x - low) / (high - low || 1), whole(x), small && make("small", {}, small));
    drawn.title = `${captions[0]} ${names[row]}, ${captions[1]} ${names[column]}: ${whole(x)}${unit}`;
    return drawn;
  }
  const caption = (text, more) => make("th", { className: "caption", ...more }, text);
  const label = (text, scope) => make("th", { scope }, name(text));
  const head = make("thead", {},
    make("tr", {}, make("th"), caption(`${captions[1]} →`, { colSpan: names.length })),
    make("tr", {}, caption(`${captions[0]} ↓`), ...names.map((text) => label(text, "col"))),
  );
  const rows = names.map((text, row) =>
    make("tr", {}, label(text, "row"), ...names.map((_, column) => cell(row, column))),
  );
  const upright = names.reduce((sum, text) => sum + (text.length > NARROW) * text.length, 0) > WIDE;
  const className = ["heat", names.length > ROOMY ? "dense" : "", upright ? "upright" : ""].join(" ");
  const steps = [0, 0.25, 0.5, 0.75, 1].map((level) => shade("span", level));
  return make("div", {},
    scrolling(make("table", { className }, head, make("tbody", {}, ...rows))),
    make("div", { className: "legend" }, whole(low) + unit, ...steps, whole(high) + unit),
  );
}
