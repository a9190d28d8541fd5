// A thumbnail of the entire diagram, which marks the highlighted subgraph and the visible region.
class Overview {
  static EDGE_SEGMENT_COUNT = 6;

  // `onSelect(point)` receives the diagram coordinates of each click or drag on `svg`.
  constructor(svg, layout, onSelect) {
    this.svg = svg;
    this.bounds = layout.bounds;
    svg.setAttribute("viewBox", formatViewBox(layout.bounds));

    this.shapes = new Map(); // the simplified shape of each edge and node of the diagram
    for (const edge of layout.edges) {
      const points = formatPoints(layout.sampleEdge(edge, Overview.EDGE_SEGMENT_COUNT));
      this.shapes.set(edge, appendElement(svg, "polyline", { points }));
    }
    for (const node of layout.nodes) {
      this.shapes.set(node, appendElement(svg, "rect", getRectAttributes(layout.getBox(node))));
    }
    this.highlightLayer = appendElement(svg, "g");
    this.visibleRegion = appendElement(svg, "rect", { id: "visible-region" });

    svg.onpointerdown = svg.onpointermove = ({ buttons, x, y }) => {
      if (buttons !== 1) return; // only the primary button selects
      onSelect(new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse()));
    };
  }

  highlightSubgraph({ nodes, edges }) {
    const copies = [...edges.keys(), ...nodes].map(element => this.shapes.get(element).cloneNode());
    for (const copy of copies) copy.classList.add("highlighted");
    this.highlightLayer.replaceChildren(...copies);
  }

  // Mark the region that `viewBox` covers, and hide the overview if that is the entire diagram.
  setVisibleRegion(viewBox) {
    const { bounds } = this;
    const region = getBoundingBox(getCorners(viewBox).map(corner => clampToBox(corner, bounds)));
    setAttributes(this.visibleRegion, getRectAttributes(region));
    const coversDiagram = region.width > bounds.width - 1 && region.height > bounds.height - 1;
    this.svg.parentNode.classList.toggle("redundant", coversDiagram);
  }
}
