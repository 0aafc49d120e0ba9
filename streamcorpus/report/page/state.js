// The filters and the selection live in the address, so that reload, Back and a shared link all keep them.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const form = byId("filters");
const FILTERS = ["validator", "dialect", "fault", "passing"];

const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function go(changes, {replace = false} = {}) {
  const next = new URLSearchParams(Object.entries({...state(), ...changes}).filter(([, value]) => value));
  if (`#${next}` !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", `#${next}`);
}

// Whether something of a validator, dialect and perhaps a mutator passes the filters.
function wanted(item, {validator, dialect, fault = ""}) {
  return (!validator || item.validator === validator) && (!dialect || item.dialect === dialect)
    && (item.mutator === undefined || item.mutator.includes(fault.trim().toLowerCase()));
}

const isFinding = (grade) => data.findingGrades.includes(grade);
const isRegression = (group) => data.hasBaseline && group.standing === "failing";
const total = (items, key = "count") => items.reduce((sum, each) => sum + each[key], 0);
const words = (grade) => grade === "unscored" ? "not scored" : grade.replace("_", " ");
const number = (value) => value.toLocaleString("en");

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.has(keyOf(item)) ? groups.get(keyOf(item)).push(item) : groups.set(keyOf(item), [item]);
  return groups;
}

// Each grade that these groups have, worst first, with its count.
function counts(groups) {
  return data.grades.map((grade) => [grade, total(groups.filter((each) => each.grade === grade))]).filter(([, count]) => count);
}

// The groups of each finding. What fails the run comes first, and then the worst grade and the most cells.
function findings(groups) {
  const urgency = (group) => data.standings.indexOf(group.standing);
  const found = groups.filter((each) => isFinding(each.grade)).sort((a, b) => urgency(a) - urgency(b));
  return [...grouped(found, (each) => each.finding).values()].sort((a, b) => urgency(a[0]) - urgency(b[0])
    || data.grades.indexOf(a[0].grade) - data.grades.indexOf(b[0].grade) || total(b) - total(a) || a[0].finding - b[0].finding);
}

// Children that are strings become text nodes, so recorded text is never parsed as markup.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

const badge = (grade, text = words(grade)) => element("span", {class: `badge ${grade}`}, text);
