// The panel that shows the selected cells. A selection is finding:N, class:VALIDATOR:MUTATOR or cell:N.
const panel = byId("detail");

function headline(groups) {
  const count = total(groups);
  return data.wordings[groups[0].finding].replace(data.countMark, `${number(count)} variant${count === 1 ? "" : "s"}`);
}

function sideBySide(...sides) {
  const boxes = sides.filter(([, content]) => content).map(([title, content]) =>
    element("div", {}, element("h4", {}, title), element("pre", {}, ...[content].flat())));
  return boxes.length > 0 && element("div", {class: "sides"}, ...boxes);
}

function copyButton(code) {
  const button = element("button", {type: "button", class: "copy"}, "Copy");
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(code.textContent).then(() => { button.textContent = "Copied"; }, () => {});
  });
  return button;
}

function cellView(cell, faults) {
  const here = () => element("mark", {}, `byte ${number(cell.offset)}`);
  const bytes = cell.reason && [cell.before, here(), cell.after, element("mark", {}, `ending: ${cell.ending}`)];
  const command = element("code", {}, cell.rerun);
  const lines = {
    test: cell.isTest && cell.validator,
    turn: (cell.turn > 1 || cell.requests > 1) && `${cell.turn} was damaged; it sent ${cell.requests} requests`,
    it: cell.did + (cell.flaky ? " (flaky: a second try went otherwise)" : ""),
    lost: cell.lost,
    instead: cell.got,
    expected: cell.reason ? `${cell.expect}, because ${cell.reason}` : cell.expect,
    fix: cell.fix,
    faults,
    variant: cell.id,
    rerun: cell.rerun && element("span", {}, command, " ", copyButton(command)),
  };
  const terms = Object.entries(lines).filter(([, text]) => text);
  return element("div", {class: "cell"},
    sideBySide(["The model called", cell.called], [cell.exchange ? "What ran" : "It returned", cell.ran]),
    element("dl", {}, ...terms.flatMap(([label, text]) => [element("dt", {}, label), element("dd", {class: label}, text)])),
    cell.exchange && element("h4", {}, "Requests"),
    cell.exchange && element("ul", {class: "exchange"}, ...cell.exchange.map((line) => element("li", {}, line))),
    sideBySide([cell.came_out ? "Went in" : "Bytes", bytes], ["Came out", cell.came_out],
      ["The original", cell.original && [cell.before, here(), cell.original]]));
}

function selected(selection, groups) {
  const [kind, key] = [selection.split(":", 1)[0], selection.slice(selection.indexOf(":") + 1)];
  if (kind === "cell" && /^\d+$/.test(key) && data.cells[key]) {
    const cell = data.cells[key];
    return [element("h3", {}, badge(cell.grade), ` ${cell.validator} on ${cell.id}`), cellView(cell)];
  }
  const own = groups.filter((each) => key === (kind === "finding" ? `${each.finding}` : `${each.validator}:${each.mutator}`));
  if (own.length === 0) return null;
  if (kind === "finding") {
    const [[first]] = findings(own), faults = [...new Set(own.map((each) => each.mutator))];
    return [element("h3", {}, badge(first.grade), ` ${headline(own)}`), cellView(data.cells[first.cell], faults.length > 1 && faults.join(", "))];
  }
  const examples = counts(own).map(([grade]) => {
    const alike = own.filter((each) => each.grade === grade);
    return alike.find((each) => each.standing === "failing") || alike[0];
  });
  return [
    element("h3", {}, `${own[0].validator} × ${own[0].mutator}`),
    element("p", {class: "quiet"}, data.rows.find((row) => row.name === own[0].mutator).summary),
    ...examples.flatMap((each) => [badge(each.grade), cellView(data.cells[each.cell])]),
  ];
}

// Shows the selection, or else the worst finding that the filters leave. Returns which.
function drawDetail(groups, selection = "") {
  const worst = `finding:${findings(groups)[0]?.[0].finding}`;
  const shown = selected(selection, groups) ? selection : worst;
  const empty = groups.length > 0 ? "No finding. Choose a cell in the map to see what was tried." : "No cell matches the filters.";
  byId("selected").replaceChildren(...(selected(shown, groups) || [empty]));
  panel.scrollTop = 0;
  return shown;
}
