// The address holds the open case, the filters and the order of the table, so that it can be sent, and reloaded.

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressWith(changes) {
  const entries = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

// Its address is renewed before it is used, since the filters may have changed after it was made.
function link(changes, className, ...children) {
  const made = element("a", className, ...children);
  const renew = () => (made.href = addressWith(changes));
  for (const event of ["click", "focus", "pointerenter"]) made.addEventListener(event, renew);
  renew();
  return made;
}

const caseLink = (title, ...children) => link({ case: title }, "name", ...children);

function filterLink(filters, className, ...children) {
  const made = link({ case: "", search: "", status: "", place: "", test: "", ...filters }, className, ...children);
  made.addEventListener("click", () => setTimeout(() => goTo("cases")));
  return made;
}

function goTo(section) {
  Object.assign(byId(section).querySelector("h2"), { tabIndex: -1 }).focus();
  byId(section).scrollIntoView();
}
