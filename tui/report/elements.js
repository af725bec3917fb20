// Building blocks. Everything from the run goes in as text, never as markup.
const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("run").textContent);
let views; // all that report/__init__.py packs, once it is unpacked

const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(tag, role, ...children) {
  const made = Object.assign(document.createElement(tag), { className: role });
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

const link = (address, ...children) => Object.assign(element("a", "", children), { href: `#${address}` });
const button = (text, onclick) => Object.assign(element("button", "", text), { onclick });
const fields = (rows) =>
  element("dl", "", rows.map(([key, value]) => [element("dt", "muted", key), element("dd", "", value)]));

function tab(address, text, isCurrent) {
  const made = Object.assign(link(address, text), { className: "button" });
  markCurrent(made, isCurrent);
  return made;
}

function markCurrent(target, isCurrent) {
  if (isCurrent) target.setAttribute("aria-current", "true");
  else target.removeAttribute("aria-current");
}

// `choices` are pairs of a value and its text.
function menu(label, choices, chosen, choose) {
  const made = element("select", "", choices.map(([value, text]) => new Option(text, value)));
  made.value = chosen;
  made.onchange = () => choose(made.value);
  return element("label", "", `${label} `, made);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    byId("notice").textContent = "Copied.";
  } catch {
    prompt("The browser lets this page copy nothing. Copy it from here:", text);
  }
}

const copier = (label, text) => Object.assign(button(label, () => copy(text)), { title: text });

// One line of a drawing: see markup.py.
function runsOf(line) {
  const parts = [];
  let open; // the link that the run before is in
  for (const [text, role, address, cells] of line) {
    const span = element("span", cells === undefined ? role : `${role} rare`, text);
    if (cells !== undefined) span.style.width = `${cells}ch`;
    if (!address) open = undefined;
    else if (open?.hash !== `#${address}`) parts.push((open = link(address)));
    if (open) open.append(span);
    else parts.push(span);
  }
  return parts;
}

const columns = () => Math.floor((document.querySelector("main").clientWidth * 10) / byId("ruler").getBoundingClientRect().width);

// The widest of a drawing's versions that there is room for.
function drawing(versions) {
  const widths = Object.keys(versions).map(Number);
  const room = columns();
  const lines = versions[widths.findLast((width) => width <= room) ?? widths[0]];
  const made = element("pre", "", lines.map((line) => [runsOf(line), "\n"]));
  // A box is a link on each of its rows. They light up together, and the keyboard stops at the first.
  const boxes = new Map();
  for (const each of made.querySelectorAll("a")) {
    if (boxes.has(each.hash)) each.tabIndex = -1;
    else boxes.set(each.hash, []);
    boxes.get(each.hash).push(each);
  }
  const light = (isLit) => (event) => {
    for (const each of boxes.get(event.target.closest("a")?.hash) ?? []) each.classList.toggle("lit", isLit);
  };
  for (const type of ["focusin", "pointerover"]) made.addEventListener(type, light(true));
  for (const type of ["focusout", "pointerout"]) made.addEventListener(type, light(false));
  return made;
}

const linksTo = (address, within) => [...within.querySelectorAll("a")].filter((each) => each.hash === `#${address}`);
