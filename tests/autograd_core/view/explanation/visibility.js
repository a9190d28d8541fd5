// Step through `player`, and report unreadable elements, using only the rendered geometry.
// `minFontSize` is in pixels. With `currentStep`, check only the step that is already displayed.
// Returns the `failures`, and the total numbers of highlighted edges and of docked nodes.
async (player, { minFontSize, currentStep }) => {
  const TOLERANCE = 1; // pixels
  const MAX_EDGE_GAP = 12; // SVG units from a path's endpoint to its node; fits an arrowhead

  const root = player.shadowRoot;
  const viewport = root.getElementById("viewport");
  const windowBox = new DOMRect(0, 0, innerWidth, innerHeight);
  const selectAll = selector => [...root.querySelectorAll(selector)];
  const getBox = element => element.getBoundingClientRect();

  function isInside(inner, outer) {
    return inner.left > outer.left - TOLERANCE && inner.right < outer.right + TOLERANCE
      && inner.top > outer.top - TOLERANCE && inner.bottom < outer.bottom + TOLERANCE;
  }

  function hasOverlap(a, b) {
    return a.left < b.right - TOLERANCE && b.left < a.right - TOLERANCE
      && a.top < b.bottom - TOLERANCE && b.top < a.bottom - TOLERANCE;
  }

  function getRenderedFontSize(element) {
    const scale = element.getScreenCTM?.().a ?? 1; // only SVG elements have `getScreenCTM`
    return parseFloat(getComputedStyle(element).fontSize) * scale;
  }

  // Return whether `element` is visible, inside the viewport and not covered by the dock, and
  // whether all its labels are at least `minFontSize` pixels.
  function isReadable(element) {
    const dockPanel = element.closest("#dock") ? null : root.querySelector("#dock > rect");
    const isCovered = dockPanel !== null && hasOverlap(getBox(element), getBox(dockPanel));
    const labels = [...element.querySelectorAll("text")].filter(label => label.textContent.trim());
    return getComputedStyle(element).visibility === "visible"
      && isInside(getBox(element), getBox(viewport))
      && !isCovered
      && labels.every(label => getRenderedFontSize(label) >= minFontSize);
  }

  // Return whether the point at distance `length` along `path` is within `MAX_EDGE_GAP` of `node`.
  function isAttached(path, length, node) {
    const transform = path.getScreenCTM();
    const gap = MAX_EDGE_GAP * transform.a;
    const { left, right, top, bottom } = getBox(node);
    const { x, y } = path.getPointAtLength(length).matrixTransform(transform);
    return x > left - gap && x < right + gap && y > top - gap && y < bottom + gap;
  }

  const initialViewportBox = JSON.stringify(getBox(viewport));

  function* checkLayout() {
    if (!isInside(getBox(viewport), windowBox)) yield "the viewport extends beyond the window";
    if (JSON.stringify(getBox(viewport)) !== initialViewportBox) yield "the viewport has moved";
    for (const button of selectAll("button")) {
      if (!isInside(getBox(button), windowBox)) yield `button ${button.id} is off screen`;
    }
  }

  function* checkCaption(frame) {
    const lines = selectAll("#caption > *").filter(line => line.textContent);
    const actualText = lines.map(line => line.textContent).join();
    const expectedLines = [frame.phase, ...frame.lines, frame.definitions?.join(" ")];
    if (actualText !== expectedLines.filter(Boolean).join()) yield `wrong caption: ${actualText}`;
    for (const line of lines) {
      const range = new Range();
      range.selectNodeContents(line);
      const containers = [getBox(root.getElementById("captions")), windowBox];
      const isContained = containers.every(container => isInside(getBox(range), container));
      if (!isContained || getRenderedFontSize(line) < minFontSize) {
        yield `unreadable caption: "${line.textContent}"`;
      }
    }
  }

  function* checkDiagram(frame, readableEdges) {
    const nodes = selectAll("#viewport .node:not(.node .node)");
    const readableNodes = nodes.filter(isReadable);
    const highlightedElements =
      [...new Set(frame.highlighted)].map(id => root.getElementById(id)).filter(Boolean);
    for (const node of nodes) {
      if (!highlightedElements.some(element => node.contains(element))) continue;
      const isDockedCopy = other =>
        other.closest("#dock") && other.textContent === node.textContent;
      if (!readableNodes.some(other => other === node || isDockedCopy(other))) {
        yield `unreadable node ${node.id}`;
      }
    }

    const joinLabels = edges => edges.map(edge => edge.textContent.trim()).sort().join("|");
    const expectedEdges = highlightedElements.filter(element => element.matches(".edge"));
    const hasAllEdges = readableEdges.length === expectedEdges.length
      && joinLabels(readableEdges) === joinLabels(expectedEdges);
    if (!hasAllEdges) yield "a highlighted edge is unreadable";
    for (const path of readableEdges.map(edge => edge.querySelector("path"))) {
      for (const length of [0, path.getTotalLength()]) {
        if (!readableNodes.some(node => isAttached(path, length, node))) {
          yield "an edge ends at no readable node";
        }
      }
    }

    const hasOverview = getComputedStyle(root.getElementById("overview")).visibility === "visible";
    const showsAllNodes = nodes.every(node => isInside(getBox(node), getBox(viewport)));
    if (!hasOverview && !showsAllNodes) yield "nodes are off screen, but the overview is hidden";
  }

  const { frames } = JSON.parse(player.dataset.playback);
  const slider = root.getElementById("slider");
  const report = { failures: [], edgeCount: 0, dockedNodeCount: 0 };
  for (const step of currentStep === undefined ? frames.keys() : [currentStep]) {
    if (currentStep === undefined) {
      slider.value = step;
      slider.dispatchEvent(new Event("input"));
    }
    const frame = frames[step];
    const readableEdges = selectAll(".edge.highlighted").filter(isReadable);
    const failures =
      [...checkLayout(), ...checkCaption(frame), ...checkDiagram(frame, readableEdges)];
    report.failures.push(...failures.map(failure => `step ${step}: ${failure}`));
    report.edgeCount += readableEdges.length;
    report.dockedNodeCount += selectAll("#dock > .node").length;
  }
  return report;
}
