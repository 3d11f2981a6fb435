// All cases by their suites, and the filters.

const shortName = (item) => item.row.slice(1) || item.test;

function tree(items, depth = 0) {
  const names = new Map();
  const branches = grouped(items, ({ test }) => (names.has(test) ? names : names.set(test, test.split("/")[depth])).get(test));
  const leaves = branches.get(undefined) ?? [];
  branches.delete(undefined);
  const branchView = ([name, inside]) => {
    const heading = [element("b", "", name), ...tallyOf(inside).map(({ tone, text }) => element("span", tone, text))];
    return folder(heading, () => tree(inside, depth + 1), branches.size === 1 || items.length <= 20);
  };
  return [...paged([...branches], branchView), ...paged(leaves, (item) => caseRow(item, shortName(item)))];
}

function meetsStatus(item, status) {
  return status === "failing" ? isFailing(item) : status === "weak" ? item.isWeak : !status || item.status === status;
}

// A number finds the case with that id as well, and `id:12` only that.
function meetsWord(item, word) {
  return word.replace(/^id:|^\[|]$/g, "") === String(item.id) || (item.key ??= titleOf(item).toLowerCase()).includes(word);
}

const wordsOf = (search) => search.toLowerCase().split(/\s+/).filter(Boolean);

let shownFilters;

function showTree({ search = "", status = "", place = "", test = "" }) {
  if (shownFilters === (shownFilters = JSON.stringify([search, status, place, test]))) return;
  for (const [id, value] of Object.entries({ search, status, place })) byId(id).value = value;
  const words = wordsOf(search);
  const matching = cases.filter((item) =>
    meetsStatus(item, status) && [item.run.place, ""].includes(place) && [item.test, ""].includes(test)
    && words.every((word) => meetsWord(item, word)));
  const narrowed = test ? [`, only in ${printable(test)}. `, link({ test: "" }, "", "Show all tests")] : [];
  byId("matches").replaceChildren(`${count(matching.length)} of ${count(cases.length)}`, ...narrowed);
  byId("tree").replaceChildren(...tree(matching));
}

function prepareFilters() {
  const offer = (id, value, text = value) => byId(id).append(Object.assign(element("option", "", text), { value }));
  if (cases.some(isFailing)) offer("status", "failing", "All that fail");
  for (const status of new Set(cases.map((item) => item.status))) offer("status", status);
  if (data.weak.length) offer("status", "weak", "With a weak check");
  const places = new Set(data.runs.map((run) => run.place));
  for (const place of places) if (place) offer("place", place);
  byId("place").hidden = places.size < 2;
  for (const id of ["status", "place"]) byId(id).onchange = () => (location.hash = addressWith({ [id]: byId(id).value }));
  byId("search").oninput = () => {
    history.replaceState(null, "", addressWith({ search: byId("search").value })); // or Back would go letter by letter
    showTree(address());
    showTimings(address());
  };
}
