// A dock is a panel along one border of the viewport. It shows copies of the nodes that a step
// uses, but that are too far from the step's first node, the anchor, to be visible with it.
// The remainder of the viewport is the content area. All lengths are in SVG user units.

const NODE_GAP = 5; // between the nodes in a dock
const TITLE_HEIGHT = 14;
const TITLE_OFFSET = 4; // from the baseline of the title to the first node
// A dock is part of the SVG, and must extend to the viewport's border throughout a transition.
const DOCK_EXTENT = 1e4;

// Return the width of the widest of `elements`, or 0 if there are none.
function getMaxWidth(elements) {
  return Math.max(0, ...elements.map(element => element.getBBox().width));
}

// The base class of the docks. A subclass implements:
//   getRequiredSize(nodes)  returns the size of a view that fits the anchor and a dock of `nodes`
//   render(viewSize)        draws the dock for a view of that size, and returns the view's center
class Dock {
  constructor(layout, { nodes: [anchor, ...otherNodes], edges }) {
    this.layout = layout;
    this.anchor = anchor;
    this.anchorBox = layout.getBox(anchor);
    this.otherNodes = otherNodes;
    this.edges = edges; // maps each edge to [tail node, head node]
  }

  // Remove any dock from `layout`, and show the edges that it replaced.
  static removeFrom(layout) {
    layout.overlay.replaceChildren();
    for (const edge of layout.edges) edge.classList.remove("replaced");
  }

  getIncidentEdges(node) {
    return [...this.edges.keys()].filter(edge => this.edges.get(edge).includes(node));
  }

  getStackHeight(nodes) {
    return nodes.reduce((height, node) => height + this.layout.getBox(node).height + NODE_GAP, 0);
  }

  // Return the longest prefix of `nodes` that fits in `availableHeight`, sorted from top to bottom.
  selectFittingNodes(nodes, availableHeight) {
    const roundingTolerance = 0.01;
    const fittingNodes = [];
    let remainingHeight = availableHeight + roundingTolerance;
    for (const node of nodes) {
      remainingHeight -= this.getStackHeight([node]);
      if (remainingHeight <= 0) break;
      fittingNodes.push(node);
    }
    return fittingNodes.sort((a, b) => this.layout.getBox(a).y - this.layout.getBox(b).y);
  }

  // Create the dock's background and title. `dockedCount` of the `offScreenCount` nodes fit in it.
  createPanel(rectAttributes, titlePosition, dockedCount, offScreenCount) {
    this.panel = appendElement(this.layout.overlay, "g", { id: "dock" });
    appendElement(this.panel, "rect", rectAttributes);
    const suffix = dockedCount < offScreenCount ? ` (${dockedCount} of ${offScreenCount})` : "";
    appendElement(this.panel, "text", titlePosition).textContent = "off screen" + suffix;
  }

  // Hide `edge`, and draw a polyline through `points` with the edge's label above `labelPosition`.
  // With `keepsArrowhead` the original arrowhead is copied; otherwise a new one points right.
  replaceEdge(edge, points, labelPosition, keepsArrowhead) {
    const { layout } = this;
    const replacement = appendElement(this.panel, "g", { class: edge.getAttribute("class") });
    appendElement(replacement, "path", { d: "M" + formatPoints(points) });

    const arrowhead = edge.querySelector("polygon");
    if (arrowhead && keepsArrowhead) {
      layout.appendCopy(replacement, arrowhead);
    } else if (arrowhead) {
      const { x, y } = points.at(-1);
      const triangle = [{ x: x - 2, y }, { x: x - 8, y: y - 2.5 }, { x: x - 8, y: y + 2.5 }];
      appendElement(replacement, "polygon", { points: formatPoints(triangle) });
    }

    const labelGap = 3;
    for (const label of edge.querySelectorAll("text")) {
      const box = layout.measureElement(label);
      const dx = labelPosition.x - getCenter(box).x;
      const dy = labelPosition.y - labelGap - box.bottom;
      layout.appendCopy(replacement, label, dx, dy);
    }
    edge.classList.add("replaced");
  }
}

// A dock on the left or the right border, where the edges leave the viewport.
// A `direction` is -1 for the left border, and 1 for the right.
class SideDock extends Dock {
  static ARROW_WIDTH = 20;
  static MIN_COLUMN_WIDTH = 50; // fits the title
  static COLUMN_OVERLAP = 3; // the dock extends this far past the column of nodes that it covers
  static MIN_PORT_OFFSET = 10; // from the top or the bottom of a node to the end of an edge
  static EDGE_SEGMENT_COUNT = 200;
  static CURVE_SEGMENT_COUNT = 12;
  // An edge starts to curve toward the dock at this distance from the content area's border.
  static CURVE_INSET = { x: 50, y: 30 };

  constructor(layout, subgraph) {
    super(layout, subgraph);
    const labels = [...this.edges.keys()].flatMap(edge => [...edge.querySelectorAll("text")]);
    // The gutter, between the content area and the docked nodes, holds the edges and their labels.
    this.gutterWidth = getMaxWidth(labels) + SideDock.ARROW_WIDTH;
    this.columnWidth = Math.max(SideDock.MIN_COLUMN_WIDTH, getMaxWidth(this.otherNodes));
    this.width = this.gutterWidth + this.columnWidth + MARGIN;
  }

  getRequiredSize(nodes) {
    const { width, height } = this.anchorBox;
    return {
      width: width + 3 * MARGIN + this.width,
      height: Math.max(height + 2 * MARGIN, TITLE_HEIGHT + this.getStackHeight(nodes)),
    };
  }

  render(viewSize) {
    const { layout } = this;
    const contentSize = { width: viewSize.width - this.width, height: viewSize.height };
    const { contentArea, direction } = this.positionContentArea(contentSize);
    const offScreenNodes = this.otherNodes.filter(node =>
      getCorners(this.getBoxWithEdges(node)).some(corner => isOutsideBox(corner, contentArea)));
    const dockedNodes = this.selectFittingNodes(offScreenNodes, contentArea.height - TITLE_HEIGHT);

    const isLeft = direction < 0;
    const borderX = isLeft ? contentArea.left : contentArea.right;
    const columnX = borderX + direction * this.gutterWidth; // the side that faces the content area
    let y = this.getColumnTop(dockedNodes, contentArea);
    const panelLeft = isLeft ? borderX - DOCK_EXTENT : borderX;
    this.createPanel(
      { x: panelLeft, y: -DOCK_EXTENT, width: DOCK_EXTENT, height: 3 * DOCK_EXTENT },
      { x: columnX + direction * this.columnWidth / 2, y: y - TITLE_OFFSET },
      dockedNodes.length,
      offScreenNodes.length,
    );
    for (const node of dockedNodes) {
      const box = layout.getBox(node);
      layout.appendCopy(this.panel, node, columnX - (isLeft ? box.right : box.left), y - box.y);
      for (const edge of this.getIncidentEdges(node)) {
        this.rerouteEdge(edge, node, contentArea, borderX, { x: columnX, y });
      }
      y += box.height + NODE_GAP;
    }
    const contentCenter = getCenter(contentArea);
    return { x: contentCenter.x + direction * this.width / 2, y: contentCenter.y };
  }

  getBoxWithEdges(node) {
    return this.layout.getBox(node, ...this.getIncidentEdges(node));
  }

  // Return a `contentArea` of `contentSize` that holds the anchor and as many other nodes as fit,
  // and the `direction` in which the remaining nodes lie.
  positionContentArea(contentSize) {
    const { layout, anchorBox } = this;
    const excludedNodes = [];
    let includedBox = anchorBox;
    for (const node of this.otherNodes) {
      const mergedBox = mergeBoxes([includedBox, this.getBoxWithEdges(node)]);
      const fitsWidth = contentSize.width - mergedBox.width >= 2 * MARGIN;
      const fitsHeight = contentSize.height - mergedBox.height >= 2 * MARGIN;
      if (fitsWidth && fitsHeight) includedBox = mergedBox;
      else excludedNodes.push(node);
    }

    const excludedBox = layout.getBox(...(excludedNodes.length ? excludedNodes : this.otherNodes));
    const direction = getCenter(excludedBox).x < getCenter(anchorBox).x ? -1 : 1;
    const center = layout.findViewCenter(includedBox, getCenter(excludedBox), contentSize);
    const contentArea = createCenteredBox(center, contentSize);
    // The dock covers the column of the excluded nodes, so that no node is visible twice.
    const { COLUMN_OVERLAP } = SideDock;
    if (direction < 0) {
      const minLeft = Math.min(excludedBox.right + COLUMN_OVERLAP, anchorBox.left - MARGIN);
      contentArea.x = Math.max(contentArea.x, minLeft);
    } else {
      const maxRight = Math.max(excludedBox.left - COLUMN_OVERLAP, anchorBox.right + MARGIN);
      contentArea.x = Math.min(contentArea.x, maxRight - contentArea.width);
    }
    return { contentArea, direction };
  }

  // Return the y of the first of `dockedNodes`. Where possible, its first edge enters the dock
  // horizontally. If it has no edge, the column is centered on the anchor.
  getColumnTop(dockedNodes, contentArea) {
    const stackHeight = this.getStackHeight(dockedNodes);
    const [firstNode] = dockedNodes;
    const [firstEdge] = this.getIncidentEdges(firstNode);
    let top = getCenter(this.anchorBox).y - stackHeight / 2;
    if (firstEdge) {
      const exitPoint = this.clipEdge(firstEdge, firstNode, contentArea).at(-1);
      top = exitPoint.y - this.getPortOffset(firstEdge, firstNode);
    }
    return clamp(top, contentArea.top + TITLE_HEIGHT, contentArea.bottom - stackHeight);
  }

  // Return the vertical distance from the top of `node` to the point where `edge` attaches.
  getPortOffset(edge, node) {
    const { MIN_PORT_OFFSET } = SideDock;
    const endpoint = this.layout.sampleEdge(edge, 1)[this.edges.get(edge).indexOf(node)];
    const { top, height } = this.layout.getBox(node);
    return clamp(endpoint.y - top, MIN_PORT_OFFSET, height - MIN_PORT_OFFSET);
  }

  // Return points on `edge`, ordered toward `node`, that end near the border of `contentArea`.
  clipEdge(edge, node, contentArea) {
    const points = this.layout.sampleEdge(edge, SideDock.EDGE_SEGMENT_COUNT);
    const [tailNode] = this.edges.get(edge);
    if (node === tailNode) points.reverse();
    const innerArea = createCenteredBox(getCenter(contentArea), {
      width: contentArea.width - 2 * SideDock.CURVE_INSET.x,
      height: contentArea.height - 2 * SideDock.CURVE_INSET.y,
    });
    const startDistance = getDistanceToBox(points[0], innerArea);
    const exitIndex = points.findIndex(point => getDistanceToBox(point, innerArea) > startDistance);
    return points.slice(0, exitIndex); // -1, if the edge stays inside, drops only the last point
  }

  // Replace `edge` with one that follows it across `contentArea`, and then curves to the copy of
  // `node`. `topCorner` is the top corner of that copy on the side of the content area.
  rerouteEdge(edge, node, contentArea, borderX, topCorner) {
    const clippedPoints = this.clipEdge(edge, node, contentArea);
    const curveStart = clippedPoints.at(-1);
    if (isOutsideBox(curveStart, contentArea)) return; // the edge's other end is off screen too

    const portY = topCorner.y + this.getPortOffset(edge, node);
    const curvePoints = Array.from({ length: SideDock.CURVE_SEGMENT_COUNT + 1 }, (_, i) => {
      const t = i / SideDock.CURVE_SEGMENT_COUNT;
      return {
        x: curveStart.x + (borderX - curveStart.x) * t,
        y: curveStart.y + (portY - curveStart.y) * (1 - Math.cos(Math.PI * t)) / 2,
      };
    });
    const points = [...clippedPoints, ...curvePoints, { x: topCorner.x, y: portY }];
    const [tailNode] = this.edges.get(edge);
    const startsInDock = node === tailNode;
    if (startsInDock) points.reverse();
    const labelPosition = { x: (borderX + topCorner.x) / 2 - 2, y: portY };
    this.replaceEdge(edge, points, labelPosition, startsInDock);
  }
}

// A dock on the top or the bottom border, for a viewport too narrow for two nodes side by side.
// An edge leaves its tail on the right, crosses the gutter between the content area and the docked
// nodes, and enters its head on the left. A `direction` is -1 for the top, and 1 for the bottom.
class StackedDock extends Dock {
  static GUTTER_HEIGHT = 20;
  static LABEL_HEIGHT = 16; // of the part of the gutter that lies above the edges
  static EDGE_INSET = 3; // the minimum distance from an edge to the viewport's border
  static ARROW_WIDTH = 14;

  gutterHeight = this.edges.size > 0 ? StackedDock.GUTTER_HEIGHT : 0;

  getHeight(nodes) {
    return this.gutterHeight + TITLE_HEIGHT + this.getStackHeight(nodes);
  }

  getRequiredSize(nodes) {
    return {
      width: getMaxWidth([this.anchor, ...nodes]) + 2 * MARGIN,
      height: this.anchorBox.height + 2 * NODE_GAP + this.getHeight(nodes),
    };
  }

  render(viewSize) {
    const { layout, anchorBox, otherNodes } = this;
    const availableHeight = viewSize.height - this.getRequiredSize([]).height;
    const dockedNodes = this.selectFittingNodes(otherNodes, availableHeight);
    const dockHeight = this.getHeight(dockedNodes);
    const isTop = layout.getBox(otherNodes[0]).x < anchorBox.x; // earlier nodes go above
    const direction = isTop ? -1 : 1;

    const { x } = getCenter(anchorBox);
    const contentSize = { width: viewSize.width, height: viewSize.height - dockHeight };
    const center = layout.findViewCenter(anchorBox, { x, y: direction * DOCK_EXTENT }, contentSize);
    const contentArea = createCenteredBox({ x, y: center.y }, contentSize);

    const borderY = isTop ? contentArea.top : contentArea.bottom;
    let y = TITLE_HEIGHT + (isTop ? borderY - dockHeight : borderY + this.gutterHeight);
    const panelTop = isTop ? borderY - DOCK_EXTENT : borderY;
    this.createPanel(
      { x: -DOCK_EXTENT, y: panelTop, width: 3 * DOCK_EXTENT, height: DOCK_EXTENT },
      { x, y: y - TITLE_OFFSET },
      dockedNodes.length,
      otherNodes.length,
    );
    const offsets = new Map([[this.anchor, [0, 0]]]);
    for (const node of dockedNodes) {
      const box = layout.getBox(node);
      const offset = [x - getCenter(box).x, y - box.y];
      layout.appendCopy(this.panel, node, ...offset);
      offsets.set(node, offset);
      y += box.height + NODE_GAP;
    }
    const gutterTop = isTop ? borderY - StackedDock.GUTTER_HEIGHT : borderY;
    this.rerouteEdges(offsets, contentArea, gutterTop + StackedDock.LABEL_HEIGHT);
    return { x, y: getCenter(contentArea).y + direction * dockHeight / 2 };
  }

  // Replace each edge between two visible nodes with one that crosses the gutter at `crossingY`.
  // `offsets` maps each visible node to the translation [dx, dy] with which it is drawn.
  rerouteEdges(offsets, contentArea, crossingY) {
    const { EDGE_INSET, ARROW_WIDTH } = StackedDock;
    const columnWidth = getMaxWidth([...offsets.keys()]);
    const right = getCenter(contentArea).x + columnWidth / 2 + MARGIN - EDGE_INSET;
    const visibleEdges = [...this.edges].filter(([, endNodes]) =>
      endNodes.every(node => offsets.has(node)));

    for (const [edgeIndex, [edge, endNodes]] of visibleEdges.entries()) {
      const [tailPort, headPort] = this.layout.getPorts(edge).map((port, i) =>
        new DOMMatrix().translate(...offsets.get(endNodes[i])).transformPoint(port));
      const left = Math.max(contentArea.left + EDGE_INSET, headPort.x - ARROW_WIDTH);
      const points = [
        tailPort,
        { x: right, y: tailPort.y },
        { x: right, y: crossingY },
        { x: left, y: crossingY },
        { x: left, y: headPort.y },
        headPort,
      ];
      const labelX = left + (right - left) * (edgeIndex + 1) / (visibleEdges.length + 1);
      this.replaceEdge(edge, points, { x: labelX, y: crossingY }, false);
    }
  }
}
