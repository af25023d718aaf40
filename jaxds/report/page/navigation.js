// A jump moves the keyboard's focus, and is a step in the browser's history, so Back undoes it.

const views = new Map(); // from a kind of address, such as "worker", to what draws one by name
const origins = new Map(); // from an address to the element that had the focus when it was left
// A notebook's frame has no address of its own, and must leave the notebook's history alone.
const ownsHistory = window.top === window;

const addressOf = (kind, text) => String(new URLSearchParams({ [kind]: text }));

// Draws an address such as "workers" or "task=img1", and returns the heading of what it shows.
function reveal(address) {
  const [[kind, text] = [""]] = new URLSearchParams(address);
  const place = views.has(kind) ? views.get(kind)(text) : byId(kind);
  const title = place?.querySelector("h2, h3");
  if (title) title.tabIndex = -1;
  return title;
}

function arrive(title) {
  title?.focus({ preventScroll: true });
  title?.scrollIntoView();
}

function go(address) {
  const here = location.hash.slice(1);
  if (ownsHistory && address !== here) {
    origins.set(here, document.activeElement);
    history.pushState(null, "", `#${address}`);
  }
  arrive(reveal(address));
}

// Shows what a search found. A whole search is one step in the history, so Back returns from it.
function stay(address) {
  if (ownsHistory) {
    const isSearching = history.state === "search";
    if (!isSearching) origins.set(location.hash.slice(1), document.activeElement);
    history[isSearching ? "replaceState" : "pushState"]("search", "", `#${address}`);
  }
  reveal(address);
}

const jump = (text, address) => link(text, () => go(address));

function startNavigation() {
  for (const section of document.querySelectorAll("section")) {
    document.querySelector("nav").append(jump(section.querySelector("h2").textContent, section.id));
  }
  addEventListener("hashchange", () => {
    const address = location.hash.slice(1);
    const [title, origin] = [reveal(address), origins.get(address)];
    (origin?.isConnected ? origin : title)?.focus({ preventScroll: true }); // the browser scrolls
  });
  arrive(reveal(location.hash.slice(1)));
}
