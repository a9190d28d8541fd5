// <autograd-explanation> replaces the static diagram that precedes it with an interactive player.
// Its `data-playback` attribute holds JSON. explanation/frames.py documents the frames in it.

const FRAME_DURATION = 1400; // milliseconds
const ZOOM_STEP = 1.4;

// In a notebook, the viewport is this multiple of the diagram's height, within limits in pixels.
const VIEWPORT_HEIGHT_RATIO = 1.5;
const MIN_VIEWPORT_HEIGHT = 160;
const MAX_VIEWPORT_HEIGHT = 640;

const CONTENT_HTML = `
  <div id="zoom" class="toolbar">
    <button id="zoom-out" title="Zoom out, or Ctrl and scroll" aria-label="Zoom out">−</button>
    <button id="zoom-in" title="Zoom in, or Ctrl and scroll" aria-label="Zoom in">+</button>
    <button id="zoom-to-fit" title="Show the entire graph">Fit</button>
  </div>
  <div id="captions"><div id="caption" aria-live="polite"></div><div id="notice"></div></div>
  <div id="overview" title="Overview of the graph: click to pan"><svg id="thumbnail"></svg></div>
  <div id="viewport"></div>`;

class ExplanationPlayer extends PlayerElement {
  initialize() {
    const { frames, notice, colors } = JSON.parse(this.dataset.playback);
    this.frames = frames;
    const zoomIn = () => this.viewport.zoomOnSubgraph(ZOOM_STEP);
    const zoomOut = () => this.viewport.zoomOnSubgraph(1 / ZOOM_STEP);
    this.createShadowTree({
      contentHtml: CONTENT_HTML,
      colors,
      frameCount: frames.length,
      frameDuration: FRAME_DURATION,
      sliderLabel: "Step",
      keyBindings: { "-": zoomOut, "+": zoomIn, "=": zoomIn },
    });
    this.getElement("zoom-in").onclick = zoomIn;
    this.getElement("zoom-out").onclick = zoomOut;
    this.getElement("zoom-to-fit").onclick = () => this.viewport.zoomToFit();
    this.getElement("notice").textContent = notice;

    this.loadDiagram(this.previousElementSibling);
    this.classifyElements(colors);
    this.reserveTextSpace();
    this.seekToFrame(0);
    new ResizeObserver(() => this.handleResize()).observe(this.getElement("viewport"));
  }

  // Move the diagram into the viewport. `fallback` is an <svg>, or an <img> with a data URL of one.
  loadDiagram(fallback) {
    if (fallback.localName === "img") {
      const [, base64] = fallback.src.split(",");
      const markup = new TextDecoder().decode(decodeBase64(base64));
      this.svg = new DOMParser().parseFromString(markup, "image/svg+xml").documentElement;
      fallback.style.display = "none";
    } else {
      this.svg = fallback;
    }
    this.bounds = new DOMRect(...this.svg.getAttribute("viewBox").split(" ").map(Number));
    const height =
      clamp(this.bounds.height * VIEWPORT_HEIGHT_RATIO, MIN_VIEWPORT_HEIGHT, MAX_VIEWPORT_HEIGHT);
    this.style.setProperty("--preferred-height", `${height}px`);
    this.getElement("viewport").append(this.svg);
  }

  // Add the CSS classes that Graphviz does not write, and find the text of each derivative.
  // Only their fill colors distinguish a node's data from its derivative.
  classifyElements(colors) {
    this.derivativeLabels = new Map(); // by the id of the value
    for (const node of this.svg.querySelectorAll(".node")) {
      node.querySelector(":scope > :is(path, polygon)")?.classList.add("background");
      if (!node.id.startsWith("v")) continue; // a constant or a neuron, not a value
      node.classList.add("value");
      node.querySelector(`text[fill="${colors.forward}"]`)?.classList.add("data");
      const derivativeLabel = node.querySelector(`text[fill="${colors.backward}"]`);
      if (derivativeLabel) this.derivativeLabels.set(node.id, derivativeLabel);
    }
    this.graphElements = [...this.svg.querySelectorAll(".node, .edge")];
  }

  // Size the caption and the status for their longest texts, so that no step shifts the layout.
  reserveTextSpace() {
    const captions = this.getElement("captions");
    for (const frame of this.frames) {
      renderCaption(appendElement(captions, "div", { "aria-hidden": true }), frame);
    }
    const digitCount = String(this.frames.length).length;
    this.getElement("status").style.minWidth = `${2 * digitCount + 2}ch`;
  }

  // False in a background tab, for example, where elements cannot be measured.
  get isDisplayed() {
    return this.getElement("viewport").clientWidth > 0;
  }

  handleResize() {
    if (!this.isDisplayed) return;
    if (!this.viewport) {
      this.layout = new DiagramLayout(this.svg, this.bounds);
      this.overview = new Overview(this.getElement("thumbnail"), this.layout, point =>
        this.viewport.panToPoint(point));
      this.viewport = new Viewport(this.getElement("viewport"), this.layout, viewBox =>
        this.overview.setVisibleRegion(viewBox));
    }
    this.updateSubgraph();
    this.viewport.handleResize();
  }

  renderFrame(index) {
    this.updateDiagram(index);
    renderCaption(this.getElement("caption"), this.frames[index]);
    this.getElement("status").textContent = `${index} / ${this.lastFrameIndex}`;
    if (this.viewport && this.isDisplayed) {
      this.updateSubgraph();
      this.viewport.followSubgraph();
    }
  }

  // Replay the frames from 0 to `index`, so that stepping back needs no undo information.
  updateDiagram(index) {
    const computedIds = new Set();
    const derivatives = new Map();
    for (const frame of this.frames.slice(0, index + 1)) {
      for (const id of frame.computed ?? []) computedIds.add(id);
      for (const [id, text, isFinal] of frame.derivatives ?? []) {
        derivatives.set(id, { text, isFinal });
      }
    }

    const { highlighted, backward = false } = this.frames[index];
    for (const { id, classList } of this.graphElements) {
      classList.toggle("computed", computedIds.has(id));
      classList.toggle("final", derivatives.get(id)?.isFinal ?? false);
      classList.toggle("highlighted", highlighted.includes(id));
    }
    for (const [id, label] of this.derivativeLabels) {
      const text = derivatives.get(id)?.text ?? "";
      // An assignment invalidates the node's layout, even if the text is unchanged.
      if (label.textContent !== text) label.textContent = text;
    }
    this.svg.classList.toggle("backward", backward);
  }

  // Return the elements that the frame at `index` highlights, or [] if there is no such frame.
  getHighlightedElements(index) {
    const ids = this.frames[index]?.highlighted ?? [];
    return ids.map(id => this.getElement(id)).filter(element => element !== null);
  }

  // Pass the highlighted subgraph of the current frame to the overview and the viewport.
  updateSubgraph() {
    const elements = this.getHighlightedElements(this.frameIndex);
    const subgraph = this.layout.getSubgraph(elements);
    this.overview.highlightSubgraph(subgraph);
    for (const element of elements) {
      if (element.matches(".edge, .node .node")) this.layout.bringToFront(element);
    }
    this.viewport.subgraph = subgraph.nodes.length ? subgraph : this.getFallbackSubgraph();
  }

  // Return the leftmost node of the adjacent frames, for a frame without highlights, such as the
  // first and the last.
  getFallbackSubgraph() {
    const { layout, frameIndex } = this;
    const { nodes } = layout.getSubgraph([
      ...this.getHighlightedElements(frameIndex + 1),
      ...this.getHighlightedElements(frameIndex - 1),
    ]);
    nodes.sort((a, b) => layout.getBox(a).x - layout.getBox(b).x);
    return layout.getSubgraph(nodes.slice(0, 1));
  }
}

// Replace the content of `container` with the caption of `frame`.
function renderCaption(container, frame) {
  const [equation, description, runningSum] = frame.lines;
  const textByClassName = {
    phase: frame.phase,
    equation,
    description,
    "running-sum": runningSum,
    definitions: frame.definitions?.join(" "),
  };
  container.replaceChildren();
  container.classList.toggle("sweep", "derivatives" in frame);
  for (const [className, text] of Object.entries(textByClassName)) {
    appendElement(container, "div", { class: className }).textContent = text ?? "";
  }
}

customElements.define("autograd-explanation", ExplanationPlayer);
