// <autograd-animation> replaces the static image that precedes it with an interactive player.
// Its `data-timeline` attribute holds compressed JSON from page.py, in which every shape is already
// laid out. Each panel is drawn on its own canvas.

const PANELS_PER_ROW = 2;
const HIT_TOLERANCE = 2; // the distance from a thumbnail at which the pointer still selects it

// Return true if `shape` is the heatmap of one unit of the network.
function isThumbnail(shape) {
  return shape.type === "Heatmap" && Boolean(shape.name);
}

async function decodeTimeline(base64) {
  const compressedStream = new Blob([decodeBase64(base64)]).stream();
  return new Response(compressedStream.pipeThrough(new DecompressionStream("deflate"))).json();
}

class AnimationPlayer extends PlayerElement {
  // The box of the thumbnail under the pointer, as a string. Unit names need not be unique.
  selectedBoxKey;

  async initialize() {
    this.timeline = await decodeTimeline(this.dataset.timeline);
    const { colors, headings, frameDuration } = this.timeline;
    this.createShadowTree({
      contentHtml: `<div id="panels"></div>`,
      colors,
      frameCount: headings.length,
      frameDuration,
      sliderLabel: "Epoch",
    });
    this.createCanvases();
    this.previousElementSibling.style.display = "none";
    this.seekToFrame(this.lastFrameIndex);
    new ResizeObserver(() => this.renderFrame(this.frameIndex)).observe(this);
  }

  createCanvases() {
    const { panels, panelWidth } = this.timeline;
    const firstColumn = panels.filter((_, i) => i % PANELS_PER_ROW === 0);
    const totalHeight = firstColumn.reduce((height, panel) => height + panel.height, 0);
    this.style.setProperty("--aspect-ratio", PANELS_PER_ROW * panelWidth / totalHeight);

    this.canvases = panels.map(panel => {
      const canvas = appendElement(this.getElement("panels"), "canvas", { role: "img" });
      canvas.style.aspectRatio = `${panelWidth} / ${panel.height}`;
      canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) => {
        const scale = panelWidth / canvas.clientWidth;
        this.selectThumbnail(this.findThumbnail(panel, offsetX * scale, offsetY * scale));
      };
      canvas.onpointerleave = event => {
        // Every tap ends with this event, and its selection must persist.
        if (event.pointerType !== "touch") this.selectThumbnail(undefined);
      };
      return canvas;
    });
  }

  // Return the shapes of `panel` in one frame, as objects with a `type` and named fields.
  getShapes(panel, frameIndex) {
    return panel.shapes.flatMap(tracks => {
      const [type, ...values] = tracks.map(track => track[track.length > 1 ? frameIndex : 0]);
      if (type === null) return []; // the shape is absent from this frame
      const fields = this.timeline.fieldNames[type].map((name, i) => [name, values[i]]);
      return { type, ...Object.fromEntries(fields) };
    });
  }

  // Return the thumbnail at (x, y) in `panel`, or undefined.
  findThumbnail(panel, x, y) {
    const thumbnails = this.getShapes(panel, this.frameIndex).filter(isThumbnail);
    return thumbnails.find(({ box: [left, top, right, bottom] }) =>
      Math.max(left - x, x - right, top - y, y - bottom) <= HIT_TOLERANCE);
  }

  // Show `thumbnail` enlarged in the output panel, or restore that panel if it is undefined.
  selectThumbnail(thumbnail) {
    const boxKey = thumbnail?.box.join();
    if (boxKey === this.selectedBoxKey) return;
    this.selectedBoxKey = boxKey;
    this.renderFrame(this.frameIndex);
  }

  renderFrame(index) {
    const { panels, panelWidth, headings } = this.timeline;
    const shapesByPanel = panels.map(panel => this.getShapes(panel, index));
    this.applySelection(...shapesByPanel);
    for (const [i, canvas] of this.canvases.entries()) {
      drawShapes(canvas, panelWidth, panels[i].height, shapesByPanel[i]);
    }
    this.getElement("status").textContent = headings[index];
    this.getElement("slider").ariaValueText = headings[index];
  }

  // Modify the shapes of the first two panels to enlarge the selected thumbnail, or to add a hint
  // if none is selected. If there are thumbnails, these panels are the network and the output.
  applySelection(networkShapes, outputShapes) {
    const { colors, panelWidth } = this.timeline;
    const thumbnails = networkShapes.filter(isThumbnail);
    if (!thumbnails.length) return;

    const selected = thumbnails.find(({ box }) => box.join() === this.selectedBoxKey);
    if (!selected) {
      const [networkTitle] = networkShapes;
      networkShapes.push({
        type: "Text",
        x: panelWidth - networkTitle.x,
        y: networkTitle.y,
        text: "hover or tap to enlarge",
        align: "right",
        color: colors.muted,
        size: 12,
      });
      return;
    }

    const [left, top, right, bottom] = selected.box;
    const border = [left, top, right, top, right, bottom, left, bottom, left, top];
    networkShapes.push({ type: "Polylines", paths: [border], color: colors.foreground, width: 2 });
    const [outputTitle, outputHeatmap, decisionBoundary] = outputShapes;
    outputTitle.text = `Activation of ${selected.name}`;
    outputHeatmap.pixels = selected.pixels;
    outputHeatmap.colors = selected.colors;
    decisionBoundary.paths = []; // it belongs to the model's output, not to this unit
  }
}

customElements.define("autograd-animation", AnimationPlayer);
