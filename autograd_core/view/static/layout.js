// The geometry of a Graphviz diagram. All lengths are in SVG user units.
// A node is an outermost `.node` element. In a network, each value is a table cell of its neuron's
// node, and is a nested `.node` element.

const MARGIN = 8; // the minimum distance from the viewport's border to content that must be visible

// The constructor measures the elements of `svg`, which must therefore be rendered already.
class DiagramLayout {
  constructor(svg, bounds) {
    this.bounds = bounds;
    this.overlay = appendElement(svg, "g"); // drawn above the diagram
    this.nodes = [...svg.querySelectorAll(".node:not(.node .node)")];
    this.edges = [...svg.querySelectorAll(".edge")].filter(edge => edge.querySelector("path"));
    const elements = [...this.nodes, ...this.edges];
    this.boxes = new Map(elements.map(element => [element, this.measureElement(element)]));
  }

  // Return the matrix from the coordinates of `element` to those of the diagram.
  getTransform(element) {
    return DOMMatrix.fromMatrix(this.overlay.getCTM().inverse().multiply(element.getCTM()));
  }

  // Compute the bounding box of any SVG `element`.
  measureElement(element) {
    const transform = this.getTransform(element);
    const corners = getCorners(element.getBBox());
    return getBoundingBox(corners.map(corner => transform.transformPoint(corner)));
  }

  // Return the bounding box of one or more nodes and edges, from the cached measurements.
  getBox(...elements) {
    return mergeBoxes(elements.map(element => this.boxes.get(element)));
  }

  // Return `segmentCount` + 1 evenly spaced points on `edge`, from its tail to its head.
  sampleEdge(edge, segmentCount) {
    const path = edge.querySelector("path");
    const transform = this.getTransform(path);
    const segmentLength = path.getTotalLength() / segmentCount;
    return Array.from({ length: segmentCount + 1 }, (_, i) => {
      const { x, y } = path.getPointAtLength(i * segmentLength);
      return transform.transformPoint({ x, y });
    });
  }

  // Return the nodes at the tail and the head of `edge`.
  findEndNodes(edge) {
    return this.sampleEdge(edge, 1).map(point => this.findNearestNode(point));
  }

  findNearestNode(point) {
    const getNodeDistance = node => getDistanceToBox(point, this.boxes.get(node));
    return this.nodes.reduce((nearest, node) =>
      getNodeDistance(node) < getNodeDistance(nearest) ? node : nearest);
  }

  // Return the points where `edge` leaves its tail node, and where it or its arrowhead touches its
  // head node.
  getPorts(edge) {
    const [tailPoint, headPoint] = this.sampleEdge(edge, 1);
    const headNode = this.findNearestNode(headPoint);
    return [tailPoint, clampToBox(headPoint, this.boxes.get(headNode))];
  }

  // Return the subgraph that must be visible to show `elements`, which are nodes, cells and edges.
  // Its `nodes` are in order of priority, and its `edges` map each edge to [tail node, head node].
  getSubgraph(elements) {
    const edgeElements = elements.filter(element => this.edges.includes(element));
    const edges = new Map(edgeElements.map(edge => [edge, this.findEndNodes(edge)]));
    const containingNodes = elements.flatMap(element =>
      this.nodes.filter(node => node.contains(element)));
    const endNodes = [...edges.values()].flat();
    return { nodes: [...new Set([...containingNodes, ...endNodes])], edges };
  }

  // Draw an edge above the other edges, or a cell above the other cells of its node.
  bringToFront(element) {
    const selector = element.matches(".edge") ? ".edge" : ".node";
    const siblings = [...element.parentNode.querySelectorAll(`:scope > ${selector}`)];
    siblings.at(-1).after(element);
  }

  // Append to `parent` a copy of `element` without ids, translated by (dx, dy).
  appendCopy(parent, element, dx = 0, dy = 0) {
    const copy = parent.appendChild(element.cloneNode(true));
    for (const copied of [copy, ...copy.querySelectorAll("[id]")]) copied.removeAttribute("id");
    const transform = new DOMMatrix().translate(dx, dy).multiply(this.getTransform(element));
    copy.setAttribute("transform", transform);
  }

  // Return the point nearest to `center` at which a view of `viewSize` stays inside the diagram.
  // Along an axis where the view is the larger of the two, the diagram is centered.
  clampViewCenter(center, viewSize) {
    const validCenters = createCenteredBox(getCenter(this.bounds), {
      width: this.bounds.width - viewSize.width,
      height: this.bounds.height - viewSize.height,
    });
    return clampToBox(center, validCenters);
  }

  // Return the point nearest to `preferredCenter` at which a view of `viewSize` contains `box`,
  // with padding.
  findViewCenter(box, preferredCenter, viewSize) {
    const validCenters = createCenteredBox(getCenter(box), {
      width: (viewSize.width - box.width) / 2 - 2 * MARGIN,
      height: (viewSize.height - box.height) / 2 - 2 * MARGIN,
    });
    return this.clampViewCenter(clampToBox(preferredCenter, validCenters), viewSize);
  }
}
