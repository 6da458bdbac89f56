// The page's half of fewmed's viewer. Python sends slices, and gets back what the user did, in voxels.
// Zoom, window, opacity and the legend are handled here alone, so they never wait for the kernel.
// Users' text only ever goes into textContent.

const TOOLS = {
  look: "Click to move the cursor, and drag to pan",
  box: "Drag a box round the structure",
  inside: "Click in the middle of what is missing",
  outside: "Click in the middle of what should not be there",
  brush: "Paint the structure",
  eraser: "Rub the structure out",
};
const KEYS = "Wheel or ↑ ↓: slice. Ctrl+wheel: zoom. Shift+drag: pan. Right drag: window. N, P: case. 1-6: tool. Z: undo.";
const MISSED = [255, 48, 48], WRONG = [150, 90, 255]; // in no structure's default colour
const TRAITS = ["scene", "status", "plane_0", "plane_1", "plane_2", "plane_support"];
const SVG = "http://www.w3.org/2000/svg";

function make(parent, tag, className, properties = {}) {
  const node = Object.assign(document.createElement(tag), { className }, properties);
  parent.append(node);
  return node;
}

function labelled(parent, text, tag, className, properties) {
  return make(make(parent, "label", "", { textContent: text }), tag, className, properties);
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const css = (colour) => `rgb(${colour.join(",")})`;

// One slice of one layer of labels.
class Pane {
  constructor(viewer, parent, slot, layer) {
    Object.assign(this, { viewer, slot, layer, drag: null });
    this.box = make(parent, "div", "fewmed-pane");
    this.title = make(this.box, "div", "fewmed-title");
    this.canvas = make(make(this.box, "div", "fewmed-room"), "canvas", "");
    this.picture = document.createElement("canvas");
    this.watcher = new ResizeObserver(() => this.draw());
    this.watcher.observe(this.canvas);
    this.canvas.onpointerdown = (event) => this.press(event);
    this.canvas.onpointermove = (event) => this.move(event);
    this.canvas.onpointerup = () => this.release();
    this.canvas.oncontextmenu = (event) => (event.preventDefault(), event.stopPropagation());
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  get plane() { return this.viewer.model.get(`plane_${this.slot}`); }
  get camera() { return (this.viewer.cameras[this.slot] ??= { zoom: 1, x: 0, y: 0 }); }
  get isSupport() { return this.slot === "support"; }

  // The slice with its labels, at one pixel a voxel.
  compose() {
    const { plane, viewer } = this;
    if (!plane.image) return this.draw();
    const [height, width] = plane.shape, count = height * width;
    const image = new Uint16Array(bytesOf(plane.image).slice().buffer), channels = image.length / count;
    const labels = bytesOf(plane.layers[this.layer]), truth = plane.truth && bytesOf(plane.truth);
    const errors = viewer.mode.value === "errors" && truth && this.layer !== plane.truth_layer;
    const colours = [null, ...viewer.scene.structures.map((s) => (viewer.hidden.has(s.name) ? null : s.colour))];
    const [low, high] = this.isSupport ? plane.window : viewer.window, gain = 255 / Math.max(high - low, 1);
    const opacity = +viewer.opacity.value, fill = viewer.mode.value === "contour" ? 0 : opacity;
    const pixels = new ImageData(width, height), out = pixels.data;
    for (let i = 0; i < count; i++) {
      const own = labels[i];
      let colour = colours[own], share = fill;
      if (errors) {
        colour = own === truth[i] ? null : colour ? WRONG : colours[truth[i]] ? MISSED : null;
        share = 0.8;
      }
      for (let c = 0; c < 3; c++) {
        const grey = clamp((image[i * channels + (c % channels)] - low) * gain, 0, 255);
        out[4 * i + c] = colour ? grey + share * (colour[c] - grey) : grey;
      }
      out[4 * i + 3] = 255;
    }
    Object.assign(this.picture, { width, height }).getContext("2d").putImageData(pixels, 0, 0);
    this.outlines = errors || !opacity ? [] : outlines(labels, width, height, colours);
    const name = this.isSupport ? "support" : this.slot === 0 ? viewer.scene.layers[this.layer] : "";
    this.title.textContent = [name, plane.title].filter(Boolean).join(", ");
    this.draw();
  }

  // Where the picture lies on the canvas: its corner, and the size of a pixel.
  placing() {
    const { shape, step } = this.plane, { clientWidth, clientHeight } = this.canvas, camera = this.camera;
    const scale = camera.zoom * Math.min(clientWidth / (shape[1] * step[1]), clientHeight / (shape[0] * step[0]));
    const [tall, wide] = step.map((mm) => mm * scale);
    return { wide, tall, left: (clientWidth - shape[1] * wide) / 2 + camera.x, top: (clientHeight - shape[0] * tall) / 2 + camera.y };
  }

  draw() {
    const { canvas, plane, viewer } = this, ratio = window.devicePixelRatio;
    Object.assign(canvas, { width: canvas.clientWidth * ratio, height: canvas.clientHeight * ratio });
    if (!plane.image || !this.outlines || !canvas.width) return;
    const pen = canvas.getContext("2d"), { left, top, wide, tall } = this.placing();
    const onCanvas = ([row, column]) => [left + column * wide, top + row * tall];
    canvas.dataset.placing = [left, top, wide, tall].join(" ");
    pen.scale(ratio, ratio);
    pen.imageSmoothingEnabled = Math.min(wide, tall) < 3;
    pen.drawImage(this.picture, left, top, plane.shape[1] * wide, plane.shape[0] * tall);
    for (const [colour, path] of this.outlines) {
      const placed = new Path2D();
      placed.addPath(path, new DOMMatrix([wide, 0, 0, tall, left, top]));
      pen.strokeStyle = css(colour);
      pen.stroke(placed);
    }
    pen.font = "13px sans-serif";
    pen.fillStyle = "white";
    plane.sides.forEach((letter, side) => pen.fillText(letter, side ? canvas.clientWidth - 12 : 3, canvas.clientHeight / 2));
    pen.lineWidth = 2;
    for (const [row, column] of plane.arrows) {
      const [x, y] = onCanvas([row + 0.5, column + 0.5]);
      pen.strokeStyle = css(MISSED);
      pen.stroke(new Path2D(`M${x + 40} ${y - 24}L${x} ${y}l7 -11m-7 11l13 -1`));
    }
    if (viewer.scene.planes > 1 && !this.isSupport) {
      const [x, y] = onCanvas(this.flipped(plane.axes.map((axis) => viewer.cursor[axis] + 0.5)));
      Object.assign(pen, { strokeStyle: "#ffffff80", lineWidth: 1 });
      pen.stroke(new Path2D(`M${x - 14} ${y}h10m8 0h10M${x} ${y - 14}v10m0 8v10`));
    }
    if (this.drag?.path) this.drawDrag(pen, this.drag.path.map(onCanvas), wide);
  }

  drawDrag(pen, path, wide) {
    const [start, end] = [path[0], path.at(-1)];
    Object.assign(pen, { strokeStyle: "white", lineWidth: 1.5, lineCap: "round", lineJoin: "round" });
    if (this.drag.tool === "box") pen.strokeRect(...start, end[0] - start[0], end[1] - start[1]);
    if (["brush", "eraser"].includes(this.drag.tool)) {
      Object.assign(pen, { strokeStyle: "#ffffff70", lineWidth: 2 * this.viewer.radius.value * wide });
      pen.stroke(new Path2D(`M${start}L${path.join("L")}`));
    }
  }

  // Between a place in the picture as it is shown, and the same place in the file's own directions.
  flipped(place) { return place.map((value, i) => (this.plane.flipped[i] ? this.plane.shape[i] - value : value)); }

  placeOf(event) {
    const { left, top, wide, tall } = this.placing();
    return [(event.offsetY - top) / tall, (event.offsetX - left) / wide];
  }

  voxelAt(place) {
    const voxel = [0, 0, 0].fill(this.plane.index);
    this.flipped(place).forEach((value, i) => (voxel[this.plane.axes[i]] = value));
    return voxel;
  }

  press(event) {
    if (!this.plane.image) return;
    this.viewer.root.focus({ preventScroll: true });
    this.canvas.setPointerCapture(event.pointerId);
    const editable = this.layer === 0 && !this.isSupport && this.viewer.scene.editable;
    const tool = event.button === 2 ? "window" : event.button === 1 || event.shiftKey ? "pan" : editable ? this.viewer.tool : "look";
    this.drag = { tool, path: [this.placeOf(event)], x: event.clientX, y: event.clientY, moved: 0 };
    event.preventDefault();
    this.draw();
  }

  move(event) {
    const { drag, viewer } = this;
    if (!drag) return;
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    Object.assign(drag, { x: event.clientX, y: event.clientY, moved: drag.moved + Math.hypot(dx, dy) });
    if (drag.tool === "window") return viewer.shiftWindow(dx, dy);
    if (drag.tool === "pan" || (drag.tool === "look" && drag.moved > 4)) {
      this.camera.x += dx;
      this.camera.y += dy;
    } else drag.path.push(this.placeOf(event));
    viewer.draw();
  }

  release() {
    const { drag, viewer } = this;
    this.drag = null;
    if (!drag || this.isSupport || ["window", "pan"].includes(drag.tool)) return;
    const path = drag.path.map((place) => this.voxelAt(place));
    if (drag.tool !== "look") {
      const radius_mm = viewer.radius.value * this.plane.step[1];
      viewer.send({ type: "edit", tool: drag.tool, name: viewer.name.value, axis: this.plane.axis, path, radius_mm });
    } else if (drag.moved <= 4) viewer.moveTo(path[0].map(Math.floor));
    this.draw();
  }

  wheel(event) {
    event.preventDefault();
    if (!this.plane.image || !event.deltaY) return;
    if (event.ctrlKey || event.metaKey || this.isSupport || this.viewer.scene.shape[this.plane.axis] === 1) {
      const camera = this.camera, factor = clamp(camera.zoom * (event.deltaY < 0 ? 1.2 : 1 / 1.2), 0.5, 40) / camera.zoom;
      const [x, y] = [event.offsetX - this.canvas.clientWidth / 2, event.offsetY - this.canvas.clientHeight / 2];
      Object.assign(camera, { zoom: camera.zoom * factor, x: x + (camera.x - x) * factor, y: y + (camera.y - y) * factor });
      this.viewer.draw();
    } else this.viewer.step(event.deltaY < 0 ? 1 : -1, this.plane.axis);
  }
}

// For each structure, its colour and the pixel edges at which it ends.
function outlines(labels, width, height, colours) {
  const paths = colours.map((colour) => colour && new Path2D());
  const edge = (own, other, x, y, dx, dy) => {
    if (own === other) return;
    for (const path of [paths[own], paths[other]]) path?.moveTo(x, y), path?.lineTo(x + dx, y + dy);
  };
  for (let y = 0; y < height; y++)
    for (let x = 0, i = y * width; x < width; x++, i++) {
      edge(labels[i], x ? labels[i - 1] : 0, x, y, 0, 1);
      edge(labels[i], y ? labels[i - width] : 0, x, y, 1, 0);
    }
  return paths.flatMap((path, index) => (path ? [[colours[index], path]] : []));
}

class Viewer {
  constructor(model, el) {
    Object.assign(this, { model, panes: [], cameras: {}, hidden: new Set(), tool: "look", waiting: false, ticket: model.get("status").ticket });
    this.root = make(el, "div", "fewmed-viewer", { tabIndex: 0, onkeydown: (event) => this.key(event) });
    this.root.dataset.lmSuppressShortcuts = "true"; // JupyterLab leaves keys to us
    this.buildBars();
    const body = make(this.root, "div", "fewmed-body");
    [this.main, this.side] = ["main", "side"].map((name) => make(body, "div", `fewmed-${name}`));
    this.curve = this.root.appendChild(document.createElementNS(SVG, "svg"));
    this.curve.classList.add("fewmed-curve");
    this.curve.onclick = (event) => this.goTo(Math.floor((event.offsetX / this.curve.clientWidth) * this.scene.shape[0]));
    const under = make(this.root, "div", "fewmed-bar");
    this.play = make(under, "button", "fewmed-play", { textContent: "Play", onclick: () => this.togglePlay() });
    this.slider = make(under, "input", "fewmed-slice", { type: "range", ariaLabel: "Slice", oninput: () => this.goTo(+this.slider.value) });
    this.number = make(under, "input", "fewmed-number", { type: "number", ariaLabel: "Slice number", onchange: () => this.goTo(+this.number.value) });
    this.number.onkeydown = (event) => event.key === "Enter" && this.root.focus(); // JupyterLab swallows Enter, so commit by leaving
    [this.legend, this.message, this.caption] = ["legend", "message", "caption"].map((name) => make(this.root, "div", `fewmed-${name}`));
    make(this.root, "div", "fewmed-keys", { textContent: KEYS });

    this.seen = {};
    for (const name of TRAITS) model.on(`change:${name}`, () => this.update());
    this.update();
  }

  // Python's changes arrive together, but are announced one by one in any order. So the first announcement handles all.
  update() {
    const changed = TRAITS.filter((name) => this.seen[name] !== this.model.get(name));
    for (const name of changed) this.seen[name] = this.model.get(name);
    if (changed.includes("scene")) return this.showScene();
    if (changed.includes("status")) this.showStatus();
    for (const pane of this.panes) if (changed.includes(`plane_${pane.slot}`)) pane.compose();
  }

  get scene() { return this.model.get("scene"); }

  buildBars() {
    const top = make(this.root, "div", "fewmed-bar");
    this.choices = make(top, "span", "fewmed-group");
    this.mode = labelled(top, "View", "select", "fewmed-mode", { onchange: () => (this.showLegend(), this.compose()) });
    this.opacity = labelled(top, "Opacity", "input", "fewmed-opacity", { type: "range", max: 1, step: 0.05, value: 0.25, oninput: () => this.compose() });
    make(top, "button", "", { textContent: "Reset view", onclick: () => (this.resetView(), this.compose()) });
    this.tools = make(this.root, "div", "fewmed-bar");
    this.name = labelled(this.tools, "Structure", "input", "fewmed-name", { placeholder: "its name", maxLength: 100 });
    this.toolButtons = Object.entries(TOOLS).map(([tool, title]) =>
      make(this.tools, "button", "", { textContent: tool, title, onclick: () => this.choose(tool) }));
    this.radius = labelled(this.tools, "Radius", "input", "fewmed-number", { type: "number", min: 0.5, max: 200, step: 0.5, value: 3 });
    this.actions = make(make(this.root, "div", "fewmed-bar"), "span", "fewmed-group");
    this.choose("look");
  }

  choose(tool) {
    this.tool = this.root.dataset.tool = tool;
    this.toolButtons.forEach((button) => (button.ariaPressed = button.textContent === tool));
  }

  resetView() { Object.assign(this, { cameras: {}, window: [...this.scene.window] }); }

  showScene() {
    const { scene } = this, layout = [scene.key, scene.planes, scene.layers.length, scene.support].join();
    if (layout !== this.layout) {
      this.layout = layout;
      this.stop();
      this.resetView();
      for (const pane of this.panes) pane.watcher.disconnect(), pane.box.remove();
      const beside = [...(scene.planes > 1 ? [1, 2] : []), ...(scene.support ? ["support"] : [])];
      this.panes = [
        ...scene.layers.map((_, layer) => new Pane(this, this.main, 0, layer)),
        ...beside.map((slot) => new Pane(this, this.side, slot, 0)),
      ];
      this.side.hidden = !beside.length;
      this.main.style.gridTemplateColumns = `repeat(${Math.ceil(Math.sqrt(scene.layers.length))}, 1fr)`;
    }
    const modes = ["fill", "contour", ...(scene.has_truth ? ["errors"] : [])], mode = this.mode.value;
    this.mode.replaceChildren(...modes.map((name) => new Option(name, name, false, name === mode)));
    this.choices.replaceChildren();
    for (const { name, options, chosen } of scene.choices) {
      const onchange = (event) => this.send({ type: "choose", name, index: event.target.selectedIndex });
      labelled(this.choices, name, "select", "", { onchange, ariaLabel: name })
        .append(...options.map((text, index) => new Option(text, index, false, index === chosen)));
    }
    this.actions.replaceChildren();
    for (const name of scene.actions)
      make(this.actions, "button", "", { textContent: name, onclick: () => (this.root.focus(), this.send({ type: "act", name })) });
    this.tools.hidden = !scene.editable;
    this.play.hidden = !scene.frame_ms;
    this.slider.max = this.number.max = scene.shape[scene.axis] - 1;
    this.slider.parentNode.hidden = scene.shape[scene.axis] === 1;
    this.showLegend();
    this.showStatus();
    this.compose();
  }

  showLegend() {
    this.legend.replaceChildren();
    const swatch = (parent, colour) => (make(parent, "span", "fewmed-swatch").style.background = css(colour));
    for (const { name, colour } of this.scene.structures) {
      const entry = make(this.legend, "span", "fewmed-group");
      const onchange = (event) => (this.hidden[event.target.checked ? "delete" : "add"](name), this.compose());
      make(entry, "input", "", { type: "checkbox", checked: !this.hidden.has(name), ariaLabel: `Show ${name}`, onchange });
      swatch(entry, colour);
      make(entry, "a", "", { textContent: name, title: "Work on this structure", onclick: () => (this.name.value = name) });
    }
    for (const [name, colour] of this.mode.value === "errors" ? [["missed", MISSED], ["wrongly marked", WRONG]] : []) {
      const entry = make(this.legend, "span", "fewmed-group");
      swatch(entry, colour);
      entry.append(name);
    }
  }

  // Only one move is on its way at a time, so a slow kernel never builds up a queue.
  showStatus() {
    const status = this.model.get("status");
    this.caption.textContent = status.caption;
    this.message.textContent = status.message;
    this.message.classList.toggle("fewmed-problem", status.problem);
    if (status.ticket === this.ticket || status.aimed !== this.aimed) this.waiting = false;
    if (status.aimed !== this.aimed) Object.assign(this, { aimed: status.aimed, cursor: [...status.cursor] });
    if (!this.waiting && String(this.cursor) !== String(status.cursor) && status.ticket === this.ticket) this.moveTo(this.cursor);
    this.root.ariaBusy = status.ticket !== this.ticket;
    this.showCursor();
  }

  showCursor() {
    const index = this.cursor[this.scene.axis], { curve, marks } = this.scene;
    this.slider.value = index;
    if (document.activeElement !== this.number) this.number.value = index;
    this.draw();
    this.curve.style.display = curve.length ? "" : "none";
    this.curve.replaceChildren();
    const add = (tag, attributes, text = "") => {
      const node = this.curve.appendChild(document.createElementNS(SVG, tag));
      Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
      node.textContent = text;
    };
    const [low, high] = [Math.min(...curve), Math.max(...curve)];
    const x = (frame) => `${(100 * (frame + 0.5)) / curve.length}%`, y = (frame) => 78 - (50 * (curve[frame] - low)) / (high - low || 1);
    curve.forEach((_, frame) => frame && add("line", { x1: x(frame - 1), y1: y(frame - 1), x2: x(frame), y2: y(frame), stroke: "currentColor" }));
    for (const [frame, text] of marks) {
      add("circle", { cx: x(frame), cy: y(frame), r: 4, fill: "#e69f00" });
      add("text", { x: x(frame), y: y(frame) + 17, "text-anchor": "middle", fill: "currentColor" }, text);
    }
    if (curve.length) {
      add("line", { x1: x(index), x2: x(index), y1: 18, y2: 100, stroke: "#56b4e9" });
      add("text", { x: 2, y: 13, fill: "currentColor" }, `${this.scene.curve_title}: ${curve[index].toFixed(1)}`);
    }
  }

  send(event) {
    this.ticket = Math.random();
    this.root.ariaBusy = true;
    this.model.send({ ...event, ticket: this.ticket });
  }

  moveTo(voxel) {
    this.cursor = voxel.map((index, axis) => clamp(Math.round(index) || 0, 0, this.scene.shape[axis] - 1));
    if (!this.waiting) this.send({ type: "move", cursor: this.cursor });
    this.waiting = true;
    this.showCursor();
  }

  goTo(index, axis = this.scene.axis) { this.moveTo(this.cursor.map((own, i) => (i === axis ? index : own))); }
  step(by, axis = this.scene.axis) { this.goTo(this.cursor[axis] + by, axis); }
  compose() { this.panes.forEach((pane) => pane.compose()); }
  draw() { this.panes.forEach((pane) => pane.draw()); }

  shiftWindow(dx, dy) {
    const [low, high] = this.window, width = Math.max((high - low) * 1.005 ** dx, 16);
    const level = (low + high) / 2 + (dy * width) / 300;
    this.window = [level - width / 2, level + width / 2];
    this.compose();
  }

  stop() {
    this.timer = clearInterval(this.timer);
    this.play.textContent = "Play";
  }

  togglePlay() {
    if (this.timer) return this.stop();
    this.timer = setInterval(() => this.goTo((this.cursor[0] + 1) % this.scene.shape[0]), this.scene.frame_ms);
    this.play.textContent = "Pause";
  }

  key(event) {
    if (event.target.matches("select, input:not([type=checkbox])")) return;
    const steps = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 };
    const key = event.key.toLowerCase(), tool = Object.keys(TOOLS)[+key - 1];
    if (event.key in steps) this.step(steps[event.key]);
    else if (key === "n" || key === "p") this.send({ type: "turn", by: key === "n" ? 1 : -1 });
    else if (key === "z") this.send({ type: "act", name: "Undo" });
    else if (key === " " && this.scene.frame_ms && event.target === this.root) this.togglePlay();
    else if (tool) this.choose(tool);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}

export default {
  render({ model, el }) {
    const viewer = new Viewer(model, el);
    return () => viewer.stop();
  },
};
