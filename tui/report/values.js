// Heat maps of before, after and their difference, which share one cursor and one viewport.
const ARRAYS = {
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  float32: Float32Array, float64: Float64Array,
};
const GRID = [13, 3]; // rows and columns of numbers around the cursor, in each panel
const LARGEST_CELL = 48; // pixels
const unpacked = ([type, base64]) => new ARRAYS[type](bytesOf(base64).buffer);

// In as few digits as tell it from its neighbours.
function exactly(numbers, at) {
  const value = numbers[at];
  if (!(numbers instanceof Float32Array) || !Number.isFinite(value)) return String(value);
  for (let digits = 1; ; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return String(rounded);
  }
}

// One embedded part of a plane: see values.py. Pairs are down, then across.
class Plane {
  constructor(values, data) {
    Object.assign(this, data, { levels: data.levels.map(unpacked), numbers: data.numbers.map(unpacked), places: data.places.map(unpacked) });
    const heat = Array.from({ length: 2 * values.zero + 1 }, (_, level) => `heat${level}`);
    this.roles = [...heat, "nan", "infinite"]; // by level; a cell with any other is absent
    this.start = this.axes.map((axis, side) => Math.floor((values.start[axis] ?? 0) / this.strides[side]) - this.corner[side]);
  }

  offset([row, column]) {
    return row * this.size[1] + column;
  }

  elementAt(cell) {
    return this.index.map((at, axis) => (this.axes.includes(axis) ? this.places[this.axes.indexOf(axis)][this.offset(cell)] : at));
  }

  number(tensor, cell) {
    const at = this.offset(cell);
    return this.roles[this.levels[tensor][at]] ? exactly(this.numbers[tensor], at) : "absent";
  }
}

function windowName({ axes, strides, corner, size, partial }) {
  const range = (side) => (partial && strides[0] * strides[1] === 1 ? ` ${corner[side]}:${corner[side] + size[side]}` : "");
  const names = axes.map((axis, side) => (axis === null ? "" : `${"↓→"[side]}i${axis}${range(side)}`));
  return names.join(" ").trim() + (strides[0] * strides[1] > 1 ? `, whole, worst of ${strides.join("×")}` : "") || "one element";
}

class HeatMaps {
  constructor(values) {
    this.values = values;
    this.readout = Object.assign(element("p", ""), { id: "readout" });
    this.part = element("p", "muted");
    this.canvases = values.tensors.map((tensor) => this.canvas(tensor.name));
    this.grids = values.tensors.map(() => element("div", "grid"));
    this.toggle = button("numbers", () => this.switchNumbers());
    this.showsNumbers = false;
    this.open(0);
    new ResizeObserver(() => this.draw()).observe(this.canvases[0]);
  }

  open(number) {
    this.plane = new Plane(this.values, this.values.windows[number]);
    this.cursor = this.plane.start;
    this.centre = this.cursor.map((at) => at + 0.5);
    this.zoom = 1; // at which the whole window fits
    const { size, strides } = this.plane;
    for (const canvas of this.canvases) canvas.style.maxHeight = `${size[0] * LARGEST_CELL}px`;
    const isAll = size[0] * size[1] === this.values.shape.reduce((a, b) => a * b, 1) && strides[0] * strides[1] === 1;
    this.part.textContent = isAll ? "" : "This is a part of the tensor: the page holds planes through the marked position. The debugger reaches every element.";
    this.draw();
  }

  canvas(name) {
    const made = Object.assign(element("canvas", ""), { tabIndex: 0, role: "img", ariaLabel: `Heat map of ${name}` });
    made.onpointerdown = (event) => {
      made.setPointerCapture(event.pointerId);
      this.held = [event.offsetY, event.offsetX];
      this.point(event);
    };
    made.onpointermove = (event) => (event.buttons && this.held ? this.drag(event) : this.point(event));
    made.onwheel = (event) => {
      event.preventDefault();
      this.magnify(event.deltaY < 0 ? 1.25 : 0.8);
    };
    return made;
  }

  // A cell's height and width, and where the first one lies, all in pixels.
  geometry() {
    const room = [this.canvases[0].clientHeight, this.canvases[0].clientWidth];
    const { size } = this.plane;
    const cell = size.map((length, side) => Math.min((room[side] / length) * this.zoom, LARGEST_CELL));
    const origin = size.map((length, side) => clamp(room[side] / 2 - this.centre[side] * cell[side], Math.min(room[side] - length * cell[side], 0), 0));
    return { room, cell, origin };
  }

  point(event) {
    const { cell, origin } = this.geometry();
    this.moveTo([event.offsetY, event.offsetX].map((at, side) => Math.floor((at - origin[side]) / cell[side])));
  }

  drag(event) {
    const { room, cell, origin } = this.geometry();
    const now = [event.offsetY, event.offsetX];
    this.centre = now.map((at, side) => (room[side] / 2 - origin[side] - at + this.held[side]) / cell[side]);
    this.held = now;
    this.draw();
  }

  moveTo(cell, follow = false) {
    this.cursor = cell.map((at, side) => clamp(at, 0, this.plane.size[side] - 1));
    if (follow) this.centre = this.cursor.map((at) => at + 0.5);
    this.draw();
  }

  magnify(factor) {
    const { room } = this.geometry();
    if (this.showsNumbers) return;
    this.zoom = clamp(this.zoom * factor, 1, Math.max(1, ...this.plane.size.map((length, side) => (LARGEST_CELL * length) / room[side])));
    this.moveTo(this.cursor, true);
  }

  switchNumbers() {
    this.showsNumbers = !this.showsNumbers;
    this.draw();
  }

  keys() {
    const by = (down, across) => () => this.moveTo([this.cursor[0] + down, this.cursor[1] + across], true);
    const zoom = { "+": () => this.magnify(2), "-": () => this.magnify(0.5) };
    return { h: by(0, -1), j: by(1, 0), k: by(-1, 0), l: by(0, 1), ...zoom, "#": () => this.switchNumbers(), W: () => this.moveTo(this.plane.start, true) };
  }

  draw() {
    const { plane, cursor } = this;
    const numbers = this.values.tensors.map(({ name }, at) => [element("span", "muted", `  ${name} `), plane.number(at, cursor)]);
    this.readout.replaceChildren(element("span", "accent", `[${plane.elementAt(cursor).join(", ")}]`), ...numbers.flat());
    this.toggle.setAttribute("aria-pressed", this.showsNumbers);
    this.canvases.forEach((canvas, tensor) => {
      canvas.hidden = this.showsNumbers;
      this.grids[tensor].replaceChildren(this.showsNumbers ? this.table(tensor) : "");
      if (canvas.clientWidth) this.paint(canvas, tensor);
    });
  }

  paint(canvas, tensor) {
    const { plane } = this;
    const { room, cell, origin } = this.geometry();
    [canvas.height, canvas.width] = room.map((length) => Math.round(length * devicePixelRatio));
    const pen = canvas.getContext("2d");
    const edge = (at, side) => Math.round((origin[side] + at * cell[side]) * devicePixelRatio);
    const box = (row, column) => [edge(column, 1), edge(row, 0), Math.max(edge(column + 1, 1) - edge(column, 1), 1), Math.max(edge(row + 1, 0) - edge(row, 0), 1)];
    const colours = plane.roles.map((role) => {
      byId("ruler").className = role;
      return getComputedStyle(byId("ruler")).backgroundColor;
    });
    byId("ruler").className = "";
    plane.levels[tensor].forEach((level, at) => {
      pen.fillStyle = colours[level] ?? "transparent";
      pen.fillRect(...box(Math.floor(at / plane.size[1]), at % plane.size[1]));
    });
    const [x, y, width, height] = box(...plane.start);
    pen.arc(x + width / 2, y + height / 2, 11 * devicePixelRatio, 0, 2 * Math.PI);
    const cursor = box(...this.cursor);
    pen.rect(cursor[0] - 2, cursor[1] - 2, cursor[2] + 4, cursor[3] + 4);
    for (const [colour, thickness] of [["black", 4], ["white", 2]]) { // one shows on any cell
      Object.assign(pen, { strokeStyle: colour, lineWidth: thickness * devicePixelRatio });
      pen.stroke();
    }
  }

  table(tensor) {
    const { plane, cursor } = this;
    const [rows, across] = GRID.map((most, side) => {
      const length = Math.min(most, plane.size[side]);
      const first = clamp(cursor[side] - Math.floor(length / 2), 0, plane.size[side] - length);
      return Array.from({ length }, (_, at) => first + at);
    });
    const label = (at, side) => element("th", "muted", String((at + plane.corner[side]) * plane.strides[side]));
    const entry = (cell) => {
      const made = element("td", String(cell) === String(cursor) ? "strong cursor" : "", plane.number(tensor, cell));
      return Object.assign(made, { onclick: () => this.moveTo(cell, true) });
    };
    const head = element("tr", "", element("th", ""), across.map((column) => label(column, 1)));
    return element("table", "", head, rows.map((row) => element("tr", "", label(row, 0), across.map((column) => entry([row, column])))));
  }
}

let heatMaps; // those on the screen, if any

function valuesView(values) {
  if (!values.tensors) return element("p", "text", `No values to draw. ${values.text}`);
  const statistics = (tensor) => fields(tensor.statistics);
  const title = element("p", "", element("bdi", "strong", values.wire), element("span", "muted", `  ${values.about}`));
  const name = (tensor) => element("p", "", element("span", "strong", tensor.name), " ", element("span", "fact", tensor.fact));
  if (!values.windows.length) return [title, values.tensors.map(name), element("p", "", "It has no elements.")];
  const maps = (heatMaps = new HeatMaps(values));
  const swatch = (role, text) => element("span", "", element("span", `${role} swatch`), ` ${text}`);
  const heatRole = (level) => `heat${values.zero + level}`;
  const keys = maps.keys();
  return [
    title,
    !values.witnessed && element("p", "doubtful", "This step has no witness, so its sides may well agree on this sample."),
    element(
      "div",
      "row",
      menu("axes", values.windows.map((each, at) => [at, windowName(each)]), 0, (at) => maps.open(at)),
      [button("zoom in", keys["+"]), button("zoom out", keys["-"]), maps.toggle, button("to the mark", keys.W)],
      button("copy numbers", () => copy(maps.readout.textContent)),
    ),
    maps.readout,
    element("div", "panels", values.tensors.map((tensor, at) => element("div", "", name(tensor), maps.canvases[at], maps.grids[at], statistics(tensor)))),
    element(
      "div",
      "row",
      values.bands.toReversed().map(([level, edge]) => swatch(heatRole(-level), `≥ −${edge}`)),
      swatch(heatRole(0), "0"),
      values.bands.map(([level, edge]) => swatch(heatRole(level), `≤ ${edge}`)),
      [swatch("nan", "NaN"), swatch("infinite", "infinite"), "◯ the witness's position, or else the largest difference"],
    ),
    maps.part,
  ];
}
