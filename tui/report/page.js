// The address says what is shown: `#3`, `#3&values`, `#model&node=7`, `#changes&span=0-9`.
const main = document.querySelector("main");
let findings = []; // in the order of the steps
let current = 0; // the step, which stays while another view is open
let drawnFor; // columns

const go = (address) => (location.hash = address);
const goToStep = (number) => go(clamp(number, 0, lastStep()));
const goToFinding = (number) => number && go(number);

function addressWith(place, changes) {
  const changed = new URLSearchParams({ ...Object.fromEntries(place), ...changes });
  return String(changed).replace(/=(?=&|$)/g, "");
}

// j and k go through the links of the drawings, or of the matches while there are some.
function focusLink(by) {
  const links = [...document.querySelectorAll(byId("matches").firstChild ? "#matches a" : "main pre a:not([tabindex])")];
  links[clamp(links.indexOf(document.activeElement) + by, 0, links.length - 1)]?.focus();
}

const KEYS = [
  [["ArrowRight", "n"], "next step", () => goToStep(views.steps[current].beyond[1])],
  [["ArrowLeft", "p"], "previous step", () => goToStep(views.steps[current].beyond[-1])],
  [["Home"], "the model as loaded", () => go("model&graph=loaded")],
  [["End"], "last step", () => goToStep(lastStep())],
  [["f"], "next finding, or else the costliest step", () => goToFinding(findings.find((each) => each > current) ?? findings[0] ?? views.cost?.ranked[0])],
  [["F"], "previous finding", () => goToFinding(findings.findLast((each) => each < current) ?? findings.at(-1))],
  [["X"], "in an exercise, guess that this step is the broken one", guess],
  [["U"], "give up the exercise", giveUp],
  [["0"], "the model's blocks", () => go("model")],
  [["9"], "what the run changed", () => go("changes")],
  [["$"], "what a conversion costs", () => views.cost && go("cost")],
  [["1"], "the step's patch", () => goToStep(current)],
  [["3"], "the list of nodes", () => go("model&listing")],
  [["5"], "a finding's values", () => views.values[current] && go(`${current}&values`)],
  [["j"], "select the next box or row; Enter opens it", () => focusLink(1)],
  [["k"], "select the previous one", () => focusLink(-1)],
  [["Backspace"], "up to the block around this one", goUp],
  [["/"], "find a node", () => byId("find").select()],
  [["Y"], "copy the command that opens this step in the debugger; in Cost, the remedy", () => copy((byId("cost").ariaCurrent && views.cost.remedies[0]) || views.steps[current].command)],
  [["?"], "this legend", () => go("legend")],
];

const legendView = () => [
  element("h2", "strong", "Signs"),
  fields(views.legend.map(([sign, meaning]) => [runsOf(sign), meaning])),
  element("h2", "strong", "Keys"),
  fields(KEYS.map(([keys, help]) => [keys.join(" or ").replace("Arrow", ""), help])),
  element("h2", "strong", "In a heat map"),
  fields([["h j k l", "move the cursor, as pointing does"], ["+ -", "zoom, as the wheel does; drag to pan"], ["#", "a grid of numbers"], ["W", "back to the mark"]]),
];

// An overflow is told best by the conversion as a whole, with its remedy.
const opening = () => (views.cost && [undefined, views.cost.ranked[0]].includes(run.faults[0]) ? "cost" : (run.faults[0] ?? "model"));

function draw() {
  const place = new URLSearchParams(location.hash.slice(1) || String(opening()));
  const [first] = place.keys();
  if (/^\d+$/.test(first)) current = Math.min(Number(first), lastStep());
  const view = ["changes", "legend", views.cost && "cost"].includes(first) ? first : /^\d+$/.test(first) && current ? "step" : "model";
  const isPlainModel = view === "model" && !place.has("model");
  if (isPlainModel) shownGraph = "loaded";
  heatMaps = undefined;
  drawnFor = columns();
  const parts = { model: modelView, changes: changesView, cost: costView, legend: legendView, step: () => stepView(current, place) }[view](place);
  main.replaceChildren(element("div", "", parts));
  if (view === "model" && !isPlainModel) history.replaceState(null, "", `#${addressWith(place, {})}`);
  for (const id of ["model", "changes", "cost", "legend"]) markCurrent(byId(id), id === view);
  byId("position").textContent = `step ${current}/${lastStep()}`;
  byId("back").disabled = current === 0;
  byId("next").disabled = current === lastStep();
  const at = findings.indexOf(current) + 1;
  byId("fault").textContent = `next finding (${at ? `${at}/` : ""}${findings.length})`;
}

function closeMatches() {
  byId("matches").replaceChildren();
  main.focus({ preventScroll: true });
}

function followAddress() {
  draw();
  byId("notice").textContent = "";
  byId("list").setAttribute("aria-expanded", false);
  markInOutline(current);
  closeMatches();
  scrollTo(0, 0);
  main.querySelector("pre [aria-current]")?.scrollIntoView({ block: "nearest" });
}

function actionFor(event) {
  const isFinding = event.target === byId("find");
  const inMatches = { ArrowDown: () => focusLink(1), ArrowUp: () => focusLink(-1), Escape: closeMatches };
  if (isFinding) inMatches.Enter = () => byId("matches").querySelector("a")?.click();
  if (isFinding || byId("matches").contains(event.target)) return inMatches[event.key];
  if (event.target.tagName === "SELECT" && event.key.length > 1) return undefined;
  return heatMaps?.keys()[event.key] ?? KEYS.find(([keys]) => keys.includes(event.key))?.[2];
}

function showOutcome() {
  findings = run.faults.toSorted((a, b) => a - b);
  byId("verdict").replaceChildren(element("span", run.verdict, run.verdict));
  byId("cost").hidden = !views.cost;
  byId("tolerance").replaceChildren(...runsOf(views.cost?.badge ?? []));
  byId("tally").textContent = run.tally;
  byId("fault").hidden = !findings.length;
  byId("guess").hidden = byId("give-up").hidden = !views.answer;
  byId("steps").replaceChildren(Object.assign(link(0, GRAPHS.loaded), { id: "step-0" }), ...views.outline.map(outlineRow));
  for (const group of byId("steps").children) group.open = true;
  for (const number of findings) reveal(byId(`step-${number}`));
}

async function start() {
  document.title = `${run.title || run.model} · Patchstep`;
  byId("name").textContent = run.title || run.model;
  byId("source").textContent = run.source;
  byId("notes").append(...run.notes.map((note) => element("div", "", note)));
  byId("nodes").textContent = `${run.nodes[0]} → ${run.nodes[1]} nodes`;

  const packed = new Blob([bytesOf(byId("views").textContent)]).stream();
  views = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();

  showOutcome();
  for (const [id, key] of [["back", "p"], ["next", "n"], ["fault", "f"], ["guess", "X"], ["give-up", "U"]]) byId(id).onclick = actionFor({ key, target: main });
  byId("list").onclick = () => byId("list").setAttribute("aria-expanded", byId("list").getAttribute("aria-expanded") !== "true");
  byId("find").oninput = byId("find").onfocus = () => listMatches(byId("find").value);
  addEventListener("keydown", (event) => {
    const action = !(event.ctrlKey || event.altKey || event.metaKey) && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
  addEventListener("hashchange", followAddress);
  addEventListener("resize", () => heatMaps || columns() === drawnFor || draw());
  matchMedia("(prefers-color-scheme: dark)").onchange = () => heatMaps?.draw();
  followAddress();
}

start().catch((error) => main.replaceChildren(element("p", "broken", `This browser cannot show the report: ${error}`)));
