"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filters");
const map = document.getElementById("map");
const SIGNS = {missed: "✕", wrong_text: "≠", hung: "…", masked: "▒", crashed: "!", false_alarm: "△", pass: "✓", unscored: "–"};
const words = (grade) => grade.replace("_", " ");
const isFinding = (grade) => data.findings.includes(grade);
const wanted = (item) => ["validator", "dialect"].every((key) => [item[key], ""].includes(form.elements[key].value));

// Children that are strings become text nodes, so recorded text is never parsed as markup.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function combined(classes) {
  const count = (grade) => classes.reduce((sum, each) => sum + (each.grades[grade] || 0), 0);
  const grade = data.grades.find(count) || "unscored";
  const scored = data.grades.reduce((sum, each) => sum + count(each), 0) - count("unscored");
  return {classes, grade, count: count(grade), scored};
}

function exampleView(row, grade, example) {
  const lines = {
    variant: example.id,
    expected: `${example.expect}, because ${example.reason}`,
    it: example.did,
    lost: example.lost,
    instead: example.got,
    fix: isFinding(grade) && row.fix,
    rerun: example.rerun,
  };
  const terms = Object.entries(lines).filter(([, text]) => text);
  return element("div", {},
    element("span", {class: `badge ${grade}`}, words(grade)),
    element("pre", {}, example.before || "", element("mark", {}, `byte ${example.offset}`), example.after || "",
      element("mark", {}, `ending: ${example.ending}`)),
    element("dl", {}, ...terms.flatMap(([label, text]) => [
      element("dt", {}, label), element("dd", {class: label === "variant" ? "smallest" : label}, text)])));
}

function select(button, row, validator, cell) {
  for (const other of map.querySelectorAll("button")) other.setAttribute("aria-pressed", other === button);
  const examples = data.grades.flatMap((grade) => {
    const found = cell.classes.map((each) => each.examples[grade]).find(Boolean) || [];
    return found.map((example) => exampleView(row, grade, example));
  });
  document.getElementById("detail").replaceChildren(
    element("h3", {}, `${validator} × ${row.name}`), element("p", {class: "quiet"}, row.summary || ""), ...examples);
}

function cellView(row, validator, cell) {
  const label = isFinding(cell.grade) ? `${words(cell.grade)} ${cell.count}/${cell.scored}`
    : cell.grade === "pass" ? `${cell.count} pass` : "not scored";
  const button = element("button", {type: "button", class: cell.grade}, `${SIGNS[cell.grade]} ${label}`);
  if (isFinding(cell.grade)) button.style.setProperty("--heat", 0.2 + 0.4 * cell.count / cell.scored);
  button.addEventListener("click", () => select(button, row, validator, cell));
  return element("td", {}, button);
}

function drawMap() {
  const validators = data.validators.filter((name) => [name, ""].includes(form.elements.validator.value));
  const classes = data.classes.filter(wanted);
  const families = new Map();
  for (const row of data.rows.filter((each) => each.name.includes(form.elements.fault.value.trim().toLowerCase()))) {
    const own = classes.filter((each) => each.mutator === row.name);
    const cells = validators.map((name) => combined(own.filter((each) => each.validator === name)));
    if (!own.length || (form.elements.findings.checked && !cells.some((cell) => isFinding(cell.grade)))) continue;
    if (!families.has(row.family)) {
      const title = element("th", {scope: "rowgroup", colspan: validators.length + 1}, row.family);
      families.set(row.family, element("tbody", {}, element("tr", {}, title)));
    }
    families.get(row.family).append(element("tr", {}, element("th", {scope: "row"}, row.name),
      ...cells.map((cell, column) => cellView(row, validators[column], cell))));
  }
  const heads = validators.map((name) => element("th", {scope: "col"}, name));
  map.replaceChildren(element("thead", {}, element("tr", {}, element("td", {}), ...heads)), ...families.values());
  document.getElementById("detail").replaceChildren("No fault class matches the filters.");
  (data.grades.map((grade) => map.querySelector(`button.${grade}`)).find(Boolean))?.click();
}

function stripView(strip) {
  const wrong = strip.cuts.filter(([, grade]) => isFinding(grade)).map(([offset]) => offset);
  const text = wrong.length ? `✕ bytes ${wrong[0]} to ${wrong.at(-1)} of ${strip.size}` : `✓ none of ${strip.size} bytes`;
  const marks = strip.cuts.map(([offset, grade]) => {
    const mark = element("i", {class: grade, title: `byte ${offset}: ${words(grade)}`});
    mark.style.left = `calc((100% - 3px) * ${offset / (strip.size || 1)})`;
    return mark;
  });
  return element("div", {}, element("span", {}, `${strip.validator} · ${strip.source}`),
    element("div", {class: "strip", role: "img", "aria-label": text}, ...marks), element("span", {}, text));
}

function draw() {
  drawMap();
  const shown = (strip) => !form.elements.findings.checked || strip.cuts.some(([, grade]) => isFinding(grade));
  const strips = data.strips.filter(wanted).filter(shown).map(stripView);
  document.getElementById("strips").replaceChildren(...(strips.length ? strips : ["None."]));
  for (const article of document.querySelectorAll("article")) {
    article.hidden = ![article.dataset.validator, ""].includes(form.elements.validator.value);
  }
}

map.addEventListener("keydown", (event) => {
  const buttons = [...map.querySelectorAll("button")];
  const columns = map.tHead.rows[0].cells.length - 1;
  const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns}[event.key];
  const next = step && buttons[buttons.indexOf(event.target) + step];
  if (next) {
    event.preventDefault();
    next.focus();
    next.click();
  }
});
form.addEventListener("input", draw);
form.addEventListener("submit", (event) => event.preventDefault());
draw();
