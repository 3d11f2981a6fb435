// Pictures of a mismatch. docs/results.md describes what they are made from.

const MARKS = {
  wrong: "wrong",
  unwritten: "still poison: never written",
  infinite: "wrong, and NaN or infinite",
  right: "within tolerance",
};
const colourOf = (mark) => `var(--${mark})`;
const shade = (share) => `hsl(${225 - 50 * share} 55% ${14 + 76 * share}%)`;

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const drawing = (width, height, shapes) => drawn("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img" }, ...shapes);
const stroke = (path, colour, width, cap = "round") =>
  drawn("path", { d: path, fill: "none", stroke: colour, "stroke-width": width, "stroke-linecap": cap, "vector-effect": "non-scaling-stroke" });
const swatch = (background, words) => {
  const made = element("i", "swatch");
  made.style.background = background;
  return element("span", "", made, words);
};

// Each tick is a share of the axis, and its text.
function figure(caption, className, svg, down, across) {
  const axis = (direction, ticks) => element("div", `ticks ${direction}`, ...ticks.map(([share, text]) => {
    const tick = element("span", "", text);
    const inset = Math.min(Math.max(share, 0.04), 0.96);
    Object.assign(tick.style, direction === "down" ? { top: `${100 * inset}%` } : { left: `${100 * share}%`, transform: `translateX(${-100 * share}%)` });
    return tick;
  }));
  svg.setAttribute("aria-label", caption);
  return element("figure", className, element("figcaption", "", caption), axis("down", down), svg, axis("across", across));
}

function indexTicks(size, label) {
  const indices = new Set([0, Math.floor((size - 1) / 2), size - 1]);
  return [...indices].map((index) => [(index + 0.5) / size, label(index)]);
}

// Where values lie between the lowest and the highest, and those two with enough digits to differ.
function scaleOf(numbers) {
  const finite = numbers.filter(Number.isFinite);
  const [low, high] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const digits = high > low ? Math.min(17, 3 + Math.max(0, Math.floor(Math.log10(size / 2 / (high / 2 - low / 2))))) : 7;
  return {
    ends: [low, high].map((end) => String(Number(end.toPrecision(digits)))),
    share: (number) => (high > low ? (number / 2 - low / 2) / (high / 2 - low / 2) : 0.5),
  };
}

function indexOf(picture, flat) {
  const index = [];
  for (let axis = picture.extents.length - 1; axis >= 0; axis--) {
    index[axis] = picture.origin[axis] + (flat % picture.extents[axis]);
    flat = Math.floor(flat / picture.extents[axis]);
  }
  return index;
}

function cellsOf(picture, view) {
  const valueOf = (text = "") => {
    const parts = text.split(",");
    return parts.length === 1 ? { text, number: parseFloat(text) } : { text: `${parts.join(" + ")}i`, number: Math.hypot(...parts.map(parseFloat)) };
  };
  const [targets, references] = [view.target.split(" "), view.reference.split(" ")];
  return view.at.map((flat, position) => {
    const [state, target, reference] = [view.states[position], valueOf(targets[position]), valueOf(references[position])];
    const isInfinite = Boolean(view.target) && !Number.isFinite(target.number);
    const mark = { u: "unwritten", x: isInfinite ? "infinite" : "wrong", ".": "right" }[state];
    return { flat, index: indexOf(picture, flat), mark, target: state === "u" ? { text: "unset", number: NaN } : target, reference };
  });
}

function readoutOf(cell) {
  const values = cell.reference.text ? `target ${cell.target.text}, reference ${cell.reference.text}: ` : "";
  return `[${cell.index.join(", ")}] ${values}${MARKS[cell.mark] ?? "not compared"}`;
}

function vectorPanels(picture, view, cells, scale) {
  const size = view.size[1];
  const axis = Math.max(picture.extents.findIndex((extent) => extent > 1), 0);
  const across = indexTicks(size, (index) => count((picture.origin[axis] ?? 0) + index));
  const x = (cell) => (1000 * (cell.flat + 0.5)) / size;
  const y = (value) => 96 - 92 * Math.min(Math.max(scale.share(value.number), 0), 1);
  const dots = (side, colour, width) => {
    const shown = cells.filter((cell) => cell.mark && Number.isFinite(cell[side].number));
    return stroke(shown.map((cell) => `M${x(cell)} ${y(cell[side])}h0`).join(""), colour, width);
  };
  const faulty = cells.filter((cell) => cell.mark && cell.mark !== "right");
  const bars = faulty.map((cell) => stroke(`M${x(cell)} 0V100`, colourOf(cell.mark), faulty.length > 40 ? 2 : 4, "butt"));
  const svg = drawing(1000, 100, [...bars, dots("reference", "var(--quiet)", 8), dots("target", "var(--page)", 6), dots("target", "var(--target)", 4)]);
  const nearest = (across) => cells.reduce((a, b) => (weighed(a, across) <= weighed(b, across) ? a : b));
  const weighed = (cell, across) => Math.abs(x(cell) / 1000 - across) - (faulty.includes(cell) ? 0.004 : 0);
  const down = view.target ? [[0, scale.ends[1]], [1, scale.ends[0]]] : [];
  const key = view.target ? [swatch("var(--target)", "target"), swatch("var(--quiet)", "reference")] : [];
  return { figures: [figure("Values by index. A bar marks a fault", "low", svg, down, across)], cellAt: nearest, key };
}

function planePanels(picture, view, cells, scale) {
  const [[rows, columns], [height, width]] = [view.size, view.cells];
  const axes = picture.extents.flatMap((extent, axis) => (extent > 1 && axis >= view.plane.length ? [axis] : []));
  const first = view.plane.reduce((flat, index, axis) => flat * picture.extents[axis] + index, 0) * rows * columns;
  const down = indexTicks(rows, (row) => axes.slice(0, -1).map((axis) => indexOf(picture, first + row * columns)[axis]).join(", "));
  const across = indexTicks(columns, (column) => count(picture.origin[axes.at(-1)] + column));
  const panel = (caption, colour) => {
    const boxes = cells.map((cell, position) =>
      drawn("rect", { x: position % width, y: Math.floor(position / width), width: 1, height: 1, fill: colour(cell), "shape-rendering": "crispEdges" }));
    return figure(caption, height > 12 ? "" : "low", drawing(width, height, boxes), down, across);
  };
  const valued = (side) => (cell) => {
    if (!cell.mark) return "none";
    if (Number.isFinite(cell[side].number)) return shade(scale.share(cell[side].number));
    return side === "target" && cell.mark !== "right" ? colourOf(cell.mark) : "var(--quiet)";
  };
  const figures = [panel("Where it is wrong", (cell) => (cell.mark ? colourOf(cell.mark) : "none"))];
  const key = [];
  if (view.target) {
    figures.push(panel("Target: what the kernel gave", valued("target")), panel("Reference", valued("reference")));
    const gradient = swatch(`linear-gradient(to right, ${[0, 0.5, 1].map(shade)})`, scale.ends[1]);
    gradient.firstChild.classList.add("scale");
    key.push(element("span", "", `values shown: ${scale.ends[0]}`, gradient));
    if (cells.some((cell) => cell.mark && !Number.isFinite(cell.reference.number))) key.push(swatch("var(--quiet)", "not finite"));
  }
  const within = (share, cellCount) => Math.min(Math.max(Math.floor(share * cellCount), 0), cellCount - 1);
  return { figures, cellAt: (across, down) => cells[within(down, height) * width + within(across, width)], key };
}

function placeOf(picture, view) {
  const spans = picture.extents.map((extent, axis) => {
    const start = picture.origin[axis];
    return axis < view.plane.length ? start + view.plane[axis] : extent > 1 ? `${start}:${start + extent}` : start;
  });
  const isStacked = picture.extents.slice(view.plane.length).filter((extent) => extent > 1).length > 2;
  const what = view.plane.length ? "The plane of the worst element" : isStacked ? "All planes, one below the other" : "Elements";
  const share = (view.size[0] * view.size[1]) / view.at.length;
  const sampling = share > 1 ? ` Each cell stands for about ${count(Math.max(2, Math.round(share)))}, and shows a wrong one if there is any.` : "";
  return `${what}: [${spans.join(", ")}].${sampling}${view.target.includes(",") ? " Complex values are drawn by magnitude." : ""}`;
}

function viewOf(picture, view) {
  const cells = cellsOf(picture, view);
  const scale = scaleOf(cells.filter((cell) => cell.mark).flatMap((cell) => [cell.target.number, cell.reference.number]));
  const isVector = view.size[0] === 1;
  const { figures, cellAt, key } = (isVector ? vectorPanels : planePanels)(picture, view, cells, scale);
  const readout = element("div", "readout", "Point at the picture for an index and its values.");
  for (const svg of figures.map((each) => each.querySelector("svg"))) {
    svg.onpointermove = svg.onpointerdown = (event) => {
      const box = svg.getBoundingClientRect();
      readout.textContent = readoutOf(cellAt((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height));
    };
  }
  const marks = Object.keys(MARKS).filter((mark) => cells.some((cell) => cell.mark === mark) && !(isVector && mark === "right"));
  const blank = cells.some((cell) => !cell.mark) ? ["blank: not compared"] : [];
  const legend = element("div", "key", ...marks.map((mark) => swatch(colourOf(mark), MARKS[mark])), ...key, ...blank);
  return element("div", "view", element("p", "quiet", placeOf(picture, view)), element("div", "panels", ...figures), legend, readout);
}

const pictureOf = (picture) => element("div", "picture", element("b", "", picture.caption), ...picture.views.map((view) => viewOf(picture, view)));

// A dot for each sample, in the order in which they were taken, on an axis that starts at 0.
function samplesPlot(key, samples, spelt) {
  const top = samples.reduce((a, b) => Math.max(a, b), 0) || 1;
  const dots = samples.map((sample, index) => `M${(1000 * (index + 0.5)) / samples.length} ${100 - (96 * sample) / top}h0`);
  const svg = drawing(1000, 100, [stroke(dots.join(""), "var(--target)", 7)]);
  return figure(`${key}, by sample`, "low", svg, [[0, spelt(top)], [1, "0"]], indexTicks(samples.length, (index) => count(index + 1)));
}
