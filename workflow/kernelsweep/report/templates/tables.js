"use strict";
// Sorting and a filter box for each table.sortable. A cell's data-value, if any, is its sort key.
for (const table of document.querySelectorAll("table.sortable")) {
  if (!table.tHead || !table.tBodies.length) continue;
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const heads = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator("en", { numeric: true });

  const keyOf = (cell) => {
    const text = (cell?.dataset.value ?? cell?.textContent ?? "").trim();
    if (["", "-", "None"].includes(text)) return null;
    return Number.isNaN(Number(text)) ? text : Number(text);
  };
  const compare = (a, b) =>
    typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);

  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    head.addEventListener("click", () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const keyed = rows.map((row) => [keyOf(row.cells[column]), row]);
      // Empty cells go last either way.
      keyed.sort(([a], [b]) =>
        a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
      );
      for (const [, row] of keyed) body.append(row);
    });
  });

  const textOf = (row) => [...row.cells].map((cell) => cell.textContent).join(" ");
  addFilter(table.closest(".scroll") ?? table, rows, textOf);
}

const problems = [...document.querySelectorAll("details.problem")];
if (problems.length > 3) addFilter(problems[0], problems, (each) => each.children[0].textContent);

function addFilter(place, items, textOf) {
  const box = Object.assign(document.createElement("input"), {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter the rows below",
  });
  const count = document.createElement("output");
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const item of items) {
      const text = textOf(item).toLowerCase();
      item.hidden = !words.every((word) => text.includes(word));
    }
    const shown = items.filter((item) => !item.hidden).length;
    count.textContent = words.length ? `${shown} of ${items.length} rows` : "";
  });
  const bar = Object.assign(document.createElement("p"), { className: "filter" });
  bar.append(box, count);
  place.before(bar);
}
