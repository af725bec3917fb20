// One step, and the list of them.
const lastStep = () => views.steps.length - 1;

function lessonOf(number) {
  const notes = [...views.steps[number].notes, views.steps[number].outro ?? ""].flatMap((note) => note.split("\n"));
  const question = views.steps[views.steps[number].beyond[1]]?.ask;
  return element(
    "aside",
    "bar",
    notes.map((note) => note && element("p", "", note)),
    question && element("p", "accent", `What happens next? ${question}`),
  );
}

// The verdict comes first, so that no drawing pushes it off the screen.
function stepView(number, place) {
  const step = views.steps[number];
  const values = views.values[number];
  const showsValues = values && place.has("values");
  const witness = step.witness.map(([key, text]) => [key, element("bdi", "", text)]);
  return [
    drawing(step.map),
    element("h1", "strong", element("span", "accent", `step ${number}  `), step.title),
    element("p", "", step.explanation),
    element(
      "div",
      "finding",
      element("p", "", element("span", step.verdict, step.badge), "  ", step.basis),
      !showsValues && witness.length && fields(witness),
      element("p", step.verdict, step.repeats),
      step.failure && element("p", "text", step.failure),
    ),
    element(
      "div",
      "row",
      values && [tab(number, "patch", !showsValues), tab(`${number}&values`, "values", showsValues)],
      copier("copy command", step.command),
      step.subject && copier("copy name", step.subject),
    ),
    showsValues ? valuesView(values) : [lessonOf(number), patchOf(number, place)],
    inputsOf(values?.inputs ?? []),
  ];
}

function patchOf(number, place) {
  const { patches, count, picture } = views.steps[number];
  const patch = patches.find((each) => each.number === Number(place.get("patch"))) ?? patches[0];
  const kinds = patches.map((each) => tab(`${number}&patch=${each.number}`, each.name || `patch ${each.number}`, each === patch));
  const which = patch === patches[0] ? ", which has the step's worst verdict and error" : "";
  return [
    count > 1 && element("p", "muted", `Patch ${patch.number} of ${count}${which}.`),
    patches.length > 1 && element("div", "row", "One of each kind:", kinds),
    patch && drawing(patch.drawing),
    element("p", "muted", views.sizes),
    picture && drawing(picture),
    views.cost?.weights[number] && drawing(views.cost.weights[number]),
    costOfStep(number),
  ];
}

function inputsOf(inputs) {
  const rows = inputs.map(([name, fact, text], at) => {
    const summary = element("summary", "", element("bdi", "", name), " ", element("span", "fact", fact));
    return Object.assign(element("details", "", summary, element("p", "text", text)), { open: at < 3 });
  });
  return rows.length && [element("h2", "strong", "The witness's inputs"), rows];
}

function outlineRow(row) {
  if (row.rows) return element("details", "", element("summary", "", runsOf(row.line)), row.rows.map(outlineRow));
  return Object.assign(link(row.step, runsOf(row.line)), { id: `step-${row.step}`, title: views.steps[row.step].subject });
}

function reveal(row) {
  for (let group = row.closest("details"); group; group = group.parentElement.closest("details")) group.open = true;
}

function markInOutline(number) {
  byId("steps").querySelector("[aria-current]")?.removeAttribute("aria-current");
  const row = byId(`step-${number}`);
  if (!row) return;
  markCurrent(row, true);
  reveal(row);
  row.scrollIntoView({ block: "nearest" });
}
