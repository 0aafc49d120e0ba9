// The lists, the map and the strips. Each is drawn from the groups that pass the filters.
const SIGNS = {pass: "✓", unscored: "–", crashed: "!", false_alarm: "△", held_back: "△", left_open: "△"};
const UNFOLDED = 5;
let opener = null;  // the choice that the reader left for the panel

const choice = (selection, attributes, ...children) =>
  element("button", {type: "button", "data-select": selection, tabindex: -1, ...attributes}, ...children);

// The first few of a list, and the rest on request.
function folded(items) {
  const list = (some) => element("div", {"data-roving": ""}, ...some), rest = items.slice(UNFOLDED);
  return [list(items.slice(0, UNFOLDED)), rest.length > 0 ? element("details", {}, element("summary", {}, `${rest.length} more`), list(rest)) : ""];
}

function drawTotals(groups) {
  const parts = counts(groups).map(([grade, count]) => `${number(count)} ${words(grade)}`);
  byId("totals").textContent = `${number(total(groups))} cells${parts.length > 0 ? ": " : ""}${parts.join(", ")}`;
}

function findingNote(own) {
  const [{standing}] = own, tolerated = total(own.filter((each) => each.standing === "shown"));
  const failing = data.hasBaseline ? "new" : tolerated > 0 && `${number(tolerated)} tolerated`;
  const text = {failing, known: "known", shown: "tolerated"}[standing];
  return text && element("span", {class: isRegression(own[0]) ? "note new" : "note"}, text);
}

function drawFindings(groups) {
  const items = findings(groups).map((own) => choice(`finding:${own[0].finding}`, {class: "finding"},
    badge(own[0].grade), element("span", {}, headline(own), " ", findingNote(own))));
  byId("findings").replaceChildren(...(items.length > 0 ? folded(items) : ["None."]));
}

// Worst first: by the share of its scored cells that have the worst grade, then the next worst.
function ranked(groups) {
  const shares = (own) => {
    const scored = total(own.filter((each) => each.grade !== "unscored")) || 1;
    return data.findingGrades.map((grade) => total(own.filter((each) => each.grade === grade)) / scored);
  };
  const validators = [...grouped(groups, (each) => each.validator)].map(([name, own]) => ({name, own, shares: shares(own)}));
  return validators.sort((a, b) => a.shares.map((share, at) => b.shares[at] - share).find(Boolean) || a.name.localeCompare(b.name));
}

function drawRanking(validators) {
  byId("ranking").replaceChildren(...validators.map(({name, own}) => element("li", {}, element("span", {class: "name"}, name),
    ...counts(own).filter(([grade]) => grade !== "unscored").map(([grade, count]) => badge(grade, `${number(count)} ${words(grade)}`)))));
}

function mapCell(validator, row, groups) {
  if (groups.length === 0) return element("td", {});
  const all = counts(groups), failing = all.filter(([grade]) => isFinding(grade)), [[grade, count]] = all;
  const scored = total(groups.filter((each) => each.grade !== "unscored"));
  const label = failing.length > 0 ? failing.map(([name, some]) => `${words(name)} ${some}/${scored}`).join(", ")
    : grade === "pass" ? `${count} pass` : "not scored";
  const isNew = groups.some(isRegression), isKnown = !isNew && groups.some((each) => each.standing === "known");
  const button = choice(`class:${validator}:${row.name}`, {class: `${grade}${isNew ? " regressed" : isKnown ? " known" : ""}`},
    `${SIGNS[grade] || "✕"} ${label}`, isNew && element("span", {class: "note new"}, "new"));
  if (failing.length > 0 && !isKnown) button.style.setProperty("--heat", 0.2 + 0.3 * total(groups.filter((each) => isFinding(each.grade))) / scored);
  return element("td", {}, button);
}

function drawMap(groups, validators, withPassing) {
  const byMutator = grouped(groups, (each) => each.mutator);
  const rows = data.rows.filter(({name}) => byMutator.get(name)?.some((each) => withPassing || isFinding(each.grade)));
  const bodies = [...grouped(rows, (row) => row.family)].map(([family, members]) => element("tbody", {},
    element("tr", {}, element("th", {scope: "rowgroup", colspan: validators.length + 1}, family)),
    ...members.map((row) => element("tr", {}, element("th", {scope: "row"}, row.name), ...validators.map(({name}) =>
      mapCell(name, row, byMutator.get(row.name).filter((each) => each.validator === name)))))));
  const heads = validators.map(({name}) => element("th", {scope: "col", title: name}, name));
  byId("map").replaceChildren(element("thead", {}, element("tr", {}, element("td", {}), ...heads)), ...bodies);
}

function stripText(counts) {
  const [cuts, misses, others] = ["cuts", "misses", "others"].map((key) => total(counts, key));
  const missed = counts.filter((each) => each.misses > 0), more = others > 0 ? `; ${number(others)} failed in another way` : "";
  if (misses === 0) return `${others > 0 ? "!" : "✓"} missed none of ${number(cuts)}${more}`;
  const [from, to] = [Math.min(...missed.map((each) => each.missed_from)), Math.max(...missed.map((each) => each.missed_to))];
  return `✕ missed ${number(misses)} of ${number(cuts)}, bytes ${number(from)} to ${number(to)}${more}`;
}

function stripView(strip, filters) {
  const marks = strip.marks.filter((index) => wanted({...strip, mutator: data.cells[index].mutator}, filters)).map((index) => {
    const {offset, grade} = data.cells[index], label = `byte ${offset}: ${words(grade)}`;
    const mark = choice(`cell:${index}`, {class: grade, title: label, "aria-label": label});
    mark.style.left = `calc((100% - 5px) * ${offset / (strip.size || 1)})`;
    return mark;
  });
  return marks.length > 0 && element("div", {class: "row"}, element("span", {}, `${strip.validator} · ${strip.source}`),
    element("div", {class: "strip"}, ...marks), element("span", {}, stripText(strip.counts)));
}

function drawStrips(filters, withPassing) {
  const cuts = data.cuts.filter((each) => wanted(each, filters));
  const strips = data.strips.map((strip) => {
    const counts = strip.counts.filter((each) => wanted({...strip, ...each}, filters));
    return {...strip, counts, misses: total(counts, "misses")};
  }).filter((each) => each.counts.length > 0 && (withPassing || each.misses + total(each.counts, "others") > 0));
  strips.sort((a, b) => b.misses - a.misses);
  const [missed, tried, drawn] = [total(cuts, "misses"), total(cuts, "cuts"), total(strips, "misses")];
  const summary = tried === 0 ? "No clean cut passes the filters."
    : `${number(missed)} of ${number(tried)} clean cuts were missed${drawn < missed ? `; the strips show ${number(drawn)} of those` : ""}.`;
  byId("strips").replaceChildren(element("p", {}, summary), ...folded(strips.map((each) => stripView(each, filters))));
}

function drawUnscored(groups) {
  const reasons = [...grouped(groups.filter((each) => each.grade === "unscored"), (each) => each.reason)];
  const items = reasons.map(([reason, own]) => element("li", {}, `${number(total(own))}: ${data.excuses[reason]}`));
  byId("unscored").replaceChildren(...(items.length > 0 ? items : [element("li", {}, "Every cell is scored.")]));
}

function drawDiff(filters) {
  for (const section of document.querySelectorAll("#diff details")) {
    for (const item of section.querySelectorAll("li")) item.hidden = !wanted(item.dataset, filters);
    const shown = section.querySelectorAll("li:not([hidden])").length;
    section.querySelector("summary span").textContent = shown;
    section.hidden = shown === 0;
  }
}

const filtered = () => { const filters = state(); return data.groups.filter((each) => wanted(each, filters)); };

// Each list is one stop for Tab: its selected choice, or else its first.
function drawSelection() {
  const shown = drawDetail(filtered(), state().show);
  for (const list of document.querySelectorAll("[data-roving], #map")) {
    const choices = [...list.querySelectorAll("[data-select]")];
    const stop = choices.find((each) => each.dataset.select === shown) || choices[0];
    if (stop?.dataset.select === shown) stop.closest("details")?.setAttribute("open", "");
    for (const each of choices) {
      each.setAttribute("aria-pressed", each.dataset.select === shown);
      each.tabIndex = each === stop ? 0 : -1;
    }
  }
}

function draw() {
  const filters = state(), groups = filtered(), validators = ranked(groups);
  for (const name of FILTERS) form.elements[name][name === "passing" ? "checked" : "value"] = filters[name] || "";
  const withPassing = Boolean(filters.passing) || !groups.some((each) => isFinding(each.grade));
  byId("back").hidden = true;
  drawTotals(groups);
  drawFindings(groups);
  drawDiff(filters);
  drawRanking(validators);
  drawMap(groups, validators, withPassing);
  drawStrips(filters, withPassing);
  drawUnscored(groups);
  drawSelection();
}

function neighbour(from, key) {
  const step = {ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1}[key], cell = from.closest("td");
  const choices = [...from.closest("[data-roving], #map").querySelectorAll("[data-select]")];
  const isVertical = cell && (key === "ArrowUp" || key === "ArrowDown");
  const line = isVertical ? choices.filter((each) => each.closest("td").cellIndex === cell.cellIndex) : choices;
  return step && line[line.indexOf(from) + step];
}

byId("lists").addEventListener("click", (event) => {
  const chosen = event.target.closest("[data-select]");
  if (!chosen) return;
  go({show: chosen.dataset.select});
  drawSelection();
  opener = chosen;
  byId("back").hidden = false;
  panel.focus({preventScroll: true});
  if (getComputedStyle(panel).position !== "sticky") panel.scrollIntoView();
});
document.addEventListener("keydown", (event) => {
  const next = event.target.dataset.select && neighbour(event.target, event.key);
  if (next) {
    event.preventDefault();
    go({show: next.dataset.select}, {replace: true});
    drawSelection();
    next.focus();
  } else if (event.key === "Escape") opener?.focus();
});
byId("back").addEventListener("click", () => opener?.focus());
form.addEventListener("input", (event) => {
  const {name, type, checked, value} = event.target;
  go({[name]: type === "checkbox" ? checked && "1" : value, show: ""}, {replace: name === "fault" && Boolean(state().fault)});
  draw();
});
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", draw);
document.body.classList.add("live");
draw();
