// The data, and what all parts of the page are made of.

const PAGE_SIZE = 100;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const cases = data.tests.flatMap(([test, ...rows]) =>
  rows.map(([id, row, status, seconds, run, more]) => ({ test, id, row, status: data.statuses[status], seconds, run: data.runs[run], ...more })));

const nameOf = (item) => item.test + item.row;
const titleOf = (item) => (item.run.origin ? `${nameOf(item)} [${item.run.origin}]` : nameOf(item));
const isFailing = (item) => data.failing.includes(item.status);
const toneOf = (status) => (data.failing.includes(status) ? "bad" : status === "SUCCESS" ? "good" : "other");
const count = (number) => number.toLocaleString("en");
const rounded = (number) => String(Number(number.toPrecision(3)));

function inUnits(number, units) {
  const [name, size] = units.find(([, size]) => number >= size) ?? units.at(-1);
  return `${rounded(number / size)} ${name}`;
}
const duration = (seconds) => inUnits(seconds, [["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]]);

// Characters that would hide, or make a line read as another.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const printable = (text) => text.replace(UNPRINTABLE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

// Strings become text nodes here, so no result can make an element.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return made;
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    (groups.get(key) ?? groups.set(key, []).get(key)).push(item);
  }
  return groups;
}

// Its content is made only when it opens, which is what keeps a large report quick.
function folder(heading, content, open = false) {
  const made = element("details", "", element("summary", "", ...heading));
  const fill = () => made.open && made.children.length === 1 && made.append(...content());
  made.addEventListener("toggle", fill);
  made.open = open;
  fill();
  return made;
}

// `wrap` puts the button into what its neighbours need, such as a table's row.
function paged(items, view, wrap = (button) => button, start = 0) {
  const views = items.slice(start, start + PAGE_SIZE).map((item, index) => view(item, start + index));
  if (items.length > start + PAGE_SIZE) {
    const button = element("button", "", `Show more (${count(items.length - start - PAGE_SIZE)} left)`);
    const more = wrap(button);
    button.onclick = () => {
      const next = paged(items, view, wrap, start + PAGE_SIZE);
      more.replaceWith(...next);
      (next[0].querySelector("summary, a") ?? Object.assign(next[0], { tabIndex: -1 })).focus();
    };
    views.push(more);
  }
  return views;
}

// The same words wherever cases are counted: those that fail the run together, and then each other status.
function tallyOf(items) {
  const kinds = grouped(items, (item) => (isFailing(item) ? "failing" : item.status));
  return ["failing", ...data.statuses].filter((kind) => kinds.has(kind)).map((kind) => ({
    kind,
    tone: kind === "failing" ? "bad" : toneOf(kind),
    text: `${count(kinds.get(kind).length)} ${kind === "SUCCESS" ? "passed" : kind.toLowerCase().replace("_", " ")}`,
  }));
}

function fill(section, ...content) {
  byId(section).hidden = !content.length;
  byId(section).append(...content);
}
