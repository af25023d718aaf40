// Small pieces. Names reach the page only as text nodes and titles, never as markup.

const content = JSON.parse(document.getElementById("content").textContent);

// The page has some parts for classes, and others for ratings on a scale.
for (const part of document.querySelectorAll(`[data-for=${content.scale ? "classes" : "ratings"}]`)) part.remove();

const byId = (id) => document.getElementById(id);
const whole = (x) => x.toLocaleString("en");
const counted = (x, noun) => `${whole(x)} ${noun}${x === 1 ? "" : "s"}`;
const percent = (x) => (x === null ? "" : `${(100 * x).toFixed(1)}%`);
const signed = (x, digits) => `${x > 0 ? "+" : ""}${x.toFixed(digits)}`;
const paragraph = (...parts) => make("p", {}, ...parts);
const hint = (...parts) => make("p", { className: "hint" }, ...parts);
const heading = (...parts) => make("h3", {}, ...parts);
const scrolling = (table) => make("div", { className: "scroll" }, table);
const code = (text) => make("code", {}, text);
const capital = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");
const figure = (x) => x.toLocaleString("en", { maximumSignificantDigits: 3 });
const link = (text, onclick) => make("button", { className: "link", onclick }, text);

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
