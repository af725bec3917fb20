"use strict";
const run = JSON.parse(document.getElementById("run").textContent);
const last = run.pages.length - 1;
const byId = (id) => document.getElementById(id);
let current = 0;

// Everything from the run goes in as text, never as markup.
function element(tag, text, role = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className: role });
}

const links = run.pages.map((page, index) => {
  if (page.pass !== run.pages[index - 1]?.pass) byId("steps").append(element("h2", page.pass, "accent"));
  const link = Object.assign(element("a", ""), { href: `#${index}`, title: page.subject ?? "" });
  link.append(
    element("span", `${String(index).padStart(String(last).length)} `, "muted"),
    element("span", (page.verdict ?? "").padEnd(index ? 9 : 0) + " ", page.verdict),
    page.rule,
    element("span", ` ${page.subject?.split("/").slice(-2).join("/") ?? ""}`, "muted"),
  );
  byId("steps").append(link);
  return link;
});

function show(index) {
  links[current].className = "";
  current = Math.min(Math.max(index, 0), last);
  const page = run.pages[current];
  const drawing = document.createDocumentFragment();
  for (const line of page.lines) {
    drawing.append(...line.map(([text, role]) => element("span", text, role)), "\n");
  }
  byId("drawing").replaceChildren(drawing);
  const notes = page.notes.flatMap((note) => note.split("\n")).filter(Boolean);
  const question = run.pages[current + 1]?.ask;
  byId("lesson").replaceChildren(
    ...notes.map((note) => element("p", note)),
    ...(question ? [element("p", `What happens next? ${question}`, "accent")] : []),
  );
  byId("position").textContent = `step ${current}/${last}`;
  byId("back").disabled = current === 0;
  byId("next").disabled = current === last;
  links[current].className = "cursor";
  links[current].scrollIntoView({ block: "nearest" });
  document.querySelector("main").scrollTo(0, 0);
  history.replaceState(null, "", `#${current}`);
}

const back = () => show(current - 1);
const next = () => show(current + 1);
const fault = () => run.faults.length && show(run.faults[0]);
const keys = { ArrowLeft: back, p: back, ArrowRight: next, n: next, f: fault, Home: () => show(0), End: () => show(last) };

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.altKey || event.metaKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});
const followAddress = () => show(parseInt(location.hash.slice(1)) || 0);
addEventListener("hashchange", followAddress);
byId("back").onclick = back;
byId("next").onclick = next;
byId("fault").onclick = fault;
byId("fault").hidden = !run.faults.length;

document.title = `${run.title || run.model} · Patchstep`;
byId("model").textContent = run.title || run.model;
byId("source").textContent = run.source;
byId("notes").append(...run.notes.map((note) => element("div", note)));
byId("verdict").append(element("span", run.verdict, run.verdict));
byId("nodes").textContent = `${run.nodes[0]} → ${run.nodes[1]} nodes`;
byId("tally").textContent = run.tally;
followAddress();
