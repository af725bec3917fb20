// What a conversion to narrower types costs.
function costChart(measure, number) {
  const pointer = (column) => (column === undefined ? [] : [[`${" ".repeat(column)}▼`, "accent"]]);
  const marked = Object.entries(measure.chart).map(([width, lines]) => [width, [pointer(measure.columns[width][number]), ...lines]]);
  const chart = Object.assign(drawing(Object.fromEntries(marked)), { className: "chart" });
  for (const bar of chart.querySelectorAll("a")) bar.tabIndex = -1; // the keyboard has the table's rows
  return chart;
}

function costView(place) {
  const { story, remedies, measures } = views.cost;
  const measure = measures[Number(place.get("by"))] ?? measures[0];
  const table = measure && drawing(measure.table);
  for (const row of table ? linksTo(current, table) : []) row.classList.add("cursor");
  return [
    element("h1", "strong", "What the conversion costs"),
    drawing(story),
    remedies.map((text) => element("div", "remedy", copier("copy", text), element("bdi", "", text))),
    measure && [
      element("div", "row", "Each step's", measures.map((each, at) => tab(`cost&by=${at}`, each.name, each === measure))),
      costChart(measure, current),
      table,
    ],
  ];
}

function costOfStep(number) {
  const [measure] = views.cost?.measures ?? [];
  if (!views.cost?.ranked.includes(number)) return [];
  return [element("h2", "muted", link("cost", `Each step's ${measure.name}`)), costChart(measure, number)];
}
