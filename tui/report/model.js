// The Model and Changes views, and finding a node.
const GRAPHS = { loaded: "as loaded", last: "after the run" };
const MOST_MATCHES = 50;
let shownGraph = "loaded"; // it stays while one follows links

function modelView(place) {
  const node = views.nodes[parseInt(place.get("node"))];
  if (Object.hasOwn(GRAPHS, place.get("graph"))) shownGraph = place.get("graph");
  else if (node && !node.forms[shownGraph]) shownGraph = Object.keys(GRAPHS).find((each) => node.forms[each]) ?? shownGraph;
  place.set("graph", shownGraph);
  const form = node && (node.forms[shownGraph] ?? Object.values(node.forms)[0]);
  const levels = views.levels[shownGraph];
  const parents = views.levels.parents;
  const wanted = form ? (form.box === null ? form.block : parents[form.block]) : Number(place.get("block"));
  const path = [];
  for (let at = Object.hasOwn(parents, wanted) ? wanted : 0; at !== null; at = parents[at]) if (levels[at]) path.unshift(at);

  const isListing = place.has("listing");
  const versions = isListing ? views.listings[shownGraph] : levels[path.at(-1)].drawing;
  const picture = versions ? drawing(versions) : element("p", "unchecked", "The model is too large for the page to hold this block. The debugger opens it.");
  const own = `model&node=${place.get("node")}`;
  for (const address of !form ? [] : isListing ? [own] : [`model&node=${form.box}`, `model&block=${form.block}`]) {
    for (const each of linksTo(address, picture)) markCurrent(each, true);
  }
  const crumbs = path.map((at, depth) => [depth && " › ", link(`model&block=${at}`, element("bdi", "", levels[at].name))]);
  return [
    element(
      "div",
      "row",
      Object.entries(GRAPHS).map(([graph, text]) => tab(addressWith(place, { graph }), text, graph === shownGraph)),
      isListing ? tab(node ? own : "model", "blocks") : tab(addressWith(place, { listing: "" }), "list of nodes"),
      copier("copy command", views.steps[shownGraph === "last" ? lastStep() : 0].command),
    ),
    !node && !path[1] && lessonOf(0),
    element("p", "crumbs accent", crumbs),
    element("div", "sides", node && columns() < 126 ? [nodeCard(node, form), picture] : [picture, node && nodeCard(node, form)]),
    element("p", "muted", views.sizes),
    !isListing && lastStep() && element("p", "muted", "Marks tell what the whole run did: + added, − removed, ~ changed, ✗ broken, ! doubtful."),
  ];
}

function nodeCard(node, form) {
  const number = views.nodes.indexOf(node);
  const graph = Object.keys(node.forms).find((each) => node.forms[each] === form);
  const nodeLink = (at) => {
    const { name, forms } = views.nodes[at];
    return link(`model&node=${at}`, `${(forms[graph] ?? Object.values(forms)[0]).op} `, element("bdi", "muted", name));
  };
  const readers = [...views.nodes.keys()].filter((at) => views.nodes[at].forms[graph]?.inputs.includes(number));
  const stepLink = (at) => link(at, element("span", views.steps[at].verdict, `${at} ${views.steps[at].badge}`), ` ${views.steps[at].title}`);
  const rows = [
    ["op", form.title],
    ["exists", Object.keys(node.forms).map((each) => GRAPHS[each] ?? "only during the run").join(", and ")],
    ["drawn in", form.box === null || form.box === number ? [] : [nodeLink(form.box)]],
    ["steps", node.steps.map(stepLink)],
    ...form.outputs.map(([name, fact]) => ["gives", [element("bdi", "", name), " ", element("span", "fact", fact)]]),
    ["reads", form.inputs.map(nodeLink)],
    ["read by", readers.map(nodeLink)],
    ...form.settings,
  ];
  return element(
    "section",
    "",
    element("div", "row", element("h1", "strong", element("bdi", "", node.name)), copier("copy name", node.name)),
    fields(rows.filter(([, value]) => value.length)),
  );
}

// Backspace: to the block around this one.
function goUp() {
  const crumbs = [...document.querySelectorAll(".crumbs a")];
  location.hash = crumbs.at(-2)?.hash ?? "model";
}

// Nodes whose name, op or wires have all the words: by the whole name first, and constants last.
function listMatches(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const rank = (node) => (node.name === text ? 0 : 1 + 2 * node.minor + Boolean(node.forms.between));
  const found = [...views.nodes.entries()].filter(([, node]) => {
    node.text ??= [node.name, ...Object.values(node.forms).flatMap((form) => [form.op, ...form.outputs.map(([name]) => name)])].join(" ").toLowerCase();
    return words.every((word) => node.text.includes(word));
  });
  found.sort(([, one], [, other]) => rank(one) - rank(other));
  const rows = found.slice(0, MOST_MATCHES).map(([at, { name, forms }]) =>
    link(`model&node=${at}`, `${Object.values(forms)[0].op} `, element("bdi", "muted", name)),
  );
  const more = found.length - rows.length;
  if (more || !found.length) rows.push(element("p", "unchecked", more ? `and ${more} more` : "No node has these words."));
  byId("matches").replaceChildren(...(words.length ? rows : []));
}

function changesView(place) {
  const span = Object.hasOwn(views.changes, place.get("span")) ? place.get("span") : `0-${lastStep()}`;
  const spans = Object.keys(views.changes).map((each) => each.split("-").map(Number));
  const [start, end] = span.split("-").map(Number);
  const steps = (numbers) => [...new Set(numbers)].sort((a, b) => a - b).map((at) => [at, at ? `step ${at}` : GRAPHS.loaded]);
  const endsFrom = (first) => spans.filter(([from]) => from === first).map(([, to]) => to);
  const compare = (from, to) => (location.hash = `changes&span=${from}-${endsFrom(from).includes(to) ? to : Math.max(...endsFrom(from))}`);
  const isWhole = spans.length >= (lastStep() * (lastStep() + 1)) / 2;
  return [
    element(
      "div",
      "row",
      menu("from", steps(spans.map(([from]) => from)), start, (from) => compare(Number(from), end)),
      menu("to", steps(endsFrom(start)), end, (to) => compare(start, Number(to))),
      end - start < lastStep() && tab("changes", "whole run"),
    ),
    drawing(views.changes[span].lists),
    element("h2", "strong", `Where, in the model after step ${end}`),
    drawing(views.changes[span].overview),
    !isWhole && element("p", "muted", "The page compares these steps only. The debugger compares any two."),
  ];
}
