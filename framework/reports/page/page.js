"use strict";

const PAGE_SIZE = 100;
const NOT_FINITE = 255;
const FAILING = ["FAILED", "CRASHED", "TIMEOUT", "UNEXPECTED_PASS"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const cases = data.tests.flatMap(([test, ...rows]) =>
  rows.map(([row, status, seconds, run, details]) => ({ test, row, status: data.statuses[status], seconds, run, details })));

const isFailing = (item) => FAILING.includes(item.status);
const count = (number) => number.toLocaleString("en");
const rounded = (number) => String(Number(number.toPrecision(3)));
const duration = (seconds) => (seconds < 1e-3 ? `${rounded(seconds * 1e6)} µs` : seconds < 1 ? `${rounded(seconds * 1e3)} ms` : `${rounded(seconds)} s`);
const quoted = (word) => `'${word.replaceAll("'", `'"'"'`)}'`;

// Strings become text nodes here, and nothing else on the page makes elements.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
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

function paged(items, view, start = 0) {
  const views = items.slice(start, start + PAGE_SIZE).map(view);
  if (items.length > start + PAGE_SIZE) {
    const more = element("button", "", `Show more (${count(items.length - start - PAGE_SIZE)} left)`);
    more.onclick = () => more.replaceWith(...paged(items, view, start + PAGE_SIZE));
    views.push(more);
  }
  return views;
}

function pictures(picture) {
  const [height, width] = picture.cells;
  const shades = atob(picture.shades);
  const range = picture.range.map(rounded).join(" to ");
  const grey = (shade) => [shade, shade, shade];
  const heat = (shade) => (shade ? [255, 200 - shade * 0.75, 40] : [30, 34, 40]);
  const planes = [[`Target, ${range}`, grey], [`Reference, ${range}`, grey], [`Error, up to ${rounded(picture.largest_error)}`, heat]];
  const figures = planes.map(([caption, colour], plane) => {
    const image = new ImageData(width, height);
    for (let cell = 0; cell < width * height; cell++) {
      const shade = shades.charCodeAt(plane * width * height + cell);
      image.data.set([...(shade === NOT_FINITE ? [200, 60, 255] : colour(shade)), 255], 4 * cell);
    }
    const canvas = Object.assign(element("canvas", ""), { width, height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return element("figure", "", canvas, element("figcaption", "", caption));
  });
  const place = [...picture.plane, ":", ":"].join(", ");
  const legend = `[${place}], ${picture.shape.join(" × ")}. Violet: not finite, or never written.`;
  return element("div", "pictures", ...figures, element("figcaption", "", legend));
}

// A dot for each sample, in the order in which they were taken, on an axis that starts at 0.
function plot([key, summary, samples]) {
  const [width, height, margin] = [480, 180, 10];
  const canvas = Object.assign(element("canvas", "plot"), { width, height });
  const pen = canvas.getContext("2d");
  const top = samples.reduce((a, b) => Math.max(a, b)) || 1;
  pen.fillStyle = "#3b8eea";
  samples.forEach((sample, index) => {
    pen.beginPath();
    pen.arc(((index + 0.5) / samples.length) * width, height - (sample / top) * (height - margin), 5, 0, 2 * Math.PI);
    pen.fill();
  });
  return element("figure", "", canvas, element("figcaption", "", `${key}: ${summary}. Axis: 0 to ${rounded(top)}.`));
}

function command(item) {
  const plain = `${data.runs[item.run].rerun} ${quoted(`--case=${item.test}${item.row}`)}`;
  const text = element("pre", "", item.details?.rerun ?? plain);
  const button = element("button", "", "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(text); // for a page that may not use the clipboard
    await navigator.clipboard?.writeText(text.textContent).then(() => (button.textContent = "Copied"), () => {});
  };
  return element("div", "command", text, button);
}

function caseView(item, name = item.test + item.row, open = false) {
  const tone = isFailing(item) ? "bad" : item.status === "SUCCESS" ? "good" : "other";
  const heading = [element("b", tone, item.status), element("span", "name", name), element("span", "quiet", duration(item.seconds))];
  const text = item.details?.text ?? (item.status === "SUCCESS" ? "" : "The page is full. The message is in the results file.");
  return folder(heading, () => [
    ...(text ? [element("pre", "", text)] : []),
    ...(item.details?.picture ? [pictures(item.details.picture)] : []),
    element("div", "pictures", ...(item.details?.measurements ?? []).map(plot)),
    command(item),
  ], open);
}

function tree(items, depth = 0) {
  const branches = new Map();
  const leaves = [];
  let test, branch;
  for (const item of items) {
    if (item.test !== test) {
      const name = (test = item.test).split("/")[depth];
      branch = name === undefined ? leaves : branches.get(name) ?? branches.set(name, []).get(name);
    }
    branch.push(item);
  }
  const branchView = ([name, inside]) => {
    const failed = inside.filter(isFailing).length;
    const heading = [element("b", "", name), element("span", "quiet", count(inside.length)), element("span", "bad", failed ? `${count(failed)} failed` : "")];
    return folder(heading, () => tree(inside, depth + 1), branches.size === 1 || items.length <= 20);
  };
  return [...paged([...branches], branchView), ...paged(leaves, (item) => caseView(item, item.row.slice(1) || item.test))];
}

function showTree() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const status = byId("status").value;
  const matching = cases.filter((item) =>
    (!status || item.status === status) && words.every((word) => (item.key ??= (item.test + item.row).toLowerCase()).includes(word)));
  byId("matches").textContent = `${count(matching.length)} of ${count(cases.length)}`;
  byId("tree").replaceChildren(...tree(matching));
}

function showHeader() {
  byId("verdict").replaceWith(element("span", data.passed ? "good" : "bad", data.passed ? "passed" : "did not pass"));
  byId("summary").append(...data.summary.map((line) => element("div", "", line)));
  const facts = new Map(data.runs.flatMap((run) =>
    [["Seed", run.seed], ...Object.entries(run.devices), ["Command", run.command_line], ["Started", run.started]],
  ).map((fact) => [fact.join(" "), fact]));
  for (const [name, value] of facts.values()) byId("facts").append(element("dt", "", name), element("dd", "", String(value)));
}

function groupView(group, index) {
  const [example, ...others] = group.positions.map((position) => cases[position]);
  return folder([element("b", "", group.test), element("span", "bad", group.summary)], () => [
    caseView(example, example.row.slice(1) || example.test, true),
    ...(others.length ? [folder([`${count(others.length)} more`], () => paged(others, (item) => caseView(item)))] : []),
  ], index === 0);
}

showHeader();
byId("groups").hidden = !data.groups.length;
byId("groups").append(...paged(data.groups, (group) => groupView(group, data.groups.indexOf(group))));
const measured = cases.filter((item) => item.details?.measurements.length);
byId("measured").hidden = !measured.length;
byId("measured").append(...paged(measured, (item) => caseView(item, undefined, item === measured[0])));
byId("slowest").append(...data.slowest.map((position) => caseView(cases[position])));
for (const status of new Set(cases.map((item) => item.status))) byId("status").append(element("option", "", status));
byId("search").oninput = byId("status").onchange = showTree;
showTree();
