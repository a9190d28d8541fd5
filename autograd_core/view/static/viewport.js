// Panning and zooming of the diagram. A view is a center (x, y) in SVG user units, and a `scale`
// in pixels per unit. The numbers in a node have a font size of 11 units.

// The readable scale is the font size of the page divided by BASE_FONT_SIZE, or at least this.
const MIN_READABLE_SCALE = 1.15;
const BASE_FONT_SIZE = 15; // pixels

// Multiples of the readable scale.
const DEFAULT_ZOOM = 1.2; // the view also zooms out by up to this factor before it docks a node
const MIN_DOCK_ZOOM = 0.85; // the view zooms out this far before it omits a node from the dock
const MAX_FIT_ZOOM = 2.2; // limits the enlargement of a small diagram
const MAX_ZOOM = 4;

const MIN_USER_SCALE = 0.75; // the user's scale persists across steps, unless it is less than this

const MIN_TRANSITION_DURATION = 300; // milliseconds
const MAX_TRANSITION_DURATION = 800;
const TRANSITION_SPEED = 2; // pixels per additional millisecond

const DRAG_THRESHOLD = 4; // pixels; a pointer moves slightly during a tap
const MAX_WHEEL_DELTA = 30;
const WHEEL_ZOOM_RATE = 0.01; // the change in log(scale) per unit of wheel delta

class Viewport {
  subgraph; // the nodes and edges to keep visible, from DiagramLayout.getSubgraph
  userScale; // undefined until the user zooms
  currentView;
  targetView; // differs from currentView during a transition
  animationFrameId;

  // `element` contains the SVG. `onChange(viewBox)` is called after each change of the view.
  constructor(element, layout, onChange) {
    this.element = element;
    this.layout = layout;
    this.onChange = onChange;
    this.bindPointerEvents();
    this.bindWheelEvents();
  }

  get readableScale() {
    const fontSize = parseFloat(getComputedStyle(this.element).fontSize);
    return Math.max(MIN_READABLE_SCALE, fontSize / BASE_FONT_SIZE);
  }

  // The scale that shows the entire diagram, which is also the minimum scale.
  get fitScale() {
    return Math.min(this.getScaleToFit(this.layout.bounds), MAX_FIT_ZOOM * this.readableScale);
  }

  clampScale(scale) {
    return clamp(scale, this.fitScale, MAX_ZOOM * this.readableScale);
  }

  // Return the largest scale at which a box of this size is visible, with `margin` on each side.
  getScaleToFit({ width, height }, margin = 0) {
    const { clientWidth, clientHeight } = this.element;
    return Math.min(clientWidth / (width + 2 * margin), clientHeight / (height + 2 * margin));
  }

  // Return the size of the visible region at `scale`, in SVG user units.
  getViewSize(scale) {
    return { width: this.element.clientWidth / scale, height: this.element.clientHeight / scale };
  }

  // Move to the subgraph of a new step.
  followSubgraph() {
    if (this.userScale < MIN_USER_SCALE) this.userScale = undefined;
    this.animateToView(this.prepareView(this.targetView));
  }

  // Multiply the scale by `factor`, within its limits, and center the view on the subgraph.
  zoomOnSubgraph(factor) {
    this.userScale = this.clampScale(this.targetView.scale * factor);
    this.animateToView(this.prepareView());
  }

  zoomToFit() {
    this.zoomOnSubgraph(0); // the scale is clamped to fitScale
  }

  handleResize() {
    this.jumpToView(this.prepareView(this.targetView));
  }

  // Return a view of the subgraph, as near as possible to the optional `previousView`.
  // If the subgraph does not fit at a readable scale, also render a dock.
  prepareView(previousView) {
    const { layout, subgraph, fitScale, readableScale } = this;
    Dock.removeFrom(layout);
    const defaultScale = fitScale >= readableScale ? fitScale : DEFAULT_ZOOM * readableScale;
    const preferredScale = this.userScale ?? defaultScale;
    const diagramCenter = getCenter(layout.bounds);
    if (preferredScale <= fitScale) return { ...diagramCenter, scale: fitScale };
    if (subgraph.nodes.length === 0) {
      return { ...(previousView ?? diagramCenter), scale: preferredScale };
    }

    const subgraphBox = layout.getBox(...subgraph.nodes, ...subgraph.edges.keys());
    const scale = Math.min(preferredScale, this.getScaleToFit(subgraphBox, MARGIN));
    const minUndockedScale =
      Math.min(preferredScale, Math.max(readableScale, preferredScale / DEFAULT_ZOOM));
    if (subgraph.nodes.length > 1 && scale < minUndockedScale) {
      const { dock, dockScale } = this.chooseDock(preferredScale);
      if (dockScale > scale) {
        return { ...dock.render(this.getViewSize(dockScale)), scale: dockScale };
      }
    }
    const preferredCenter = previousView ?? getCenter(subgraphBox);
    const center = layout.findViewCenter(subgraphBox, preferredCenter, this.getViewSize(scale));
    return { ...center, scale };
  }

  // Return a `dock` and its `dockScale`. That scale fits all the dock's nodes if they are then
  // readable, and otherwise at least one. A side dock is preferred to a stacked dock.
  chooseDock(preferredScale) {
    const baseScale = Math.min(preferredScale, this.readableScale);
    const minScale = MIN_DOCK_ZOOM * baseScale;
    const [side, stacked] = [SideDock, StackedDock].map(DockClass => {
      const dock = new DockClass(this.layout, this.subgraph);
      const getScaleForNodes = nodes =>
        Math.min(preferredScale, this.getScaleToFit(dock.getRequiredSize(nodes)));
      const scaleForAll = getScaleForNodes(dock.otherNodes);
      if (scaleForAll > minScale) return { dock, dockScale: scaleForAll };
      const scalesForOne = dock.otherNodes.map(node => getScaleForNodes([node]));
      return { dock, dockScale: Math.min(baseScale, ...scalesForOne) };
    });
    return side.dockScale >= Math.min(minScale, stacked.dockScale) ? side : stacked;
  }

  applyView(view) {
    this.currentView = view;
    const viewBox = createCenteredBox(view, this.getViewSize(view.scale));
    this.element.firstChild.setAttribute("viewBox", formatViewBox(viewBox));
    this.onChange(viewBox);
  }

  // Cancel any transition, and apply `view` immediately.
  jumpToView(view) {
    cancelAnimationFrame(this.animationFrameId);
    this.targetView = view;
    this.applyView(view);
  }

  // Start a transition to `endView`, or jump to it if the user prefers reduced motion.
  animateToView(endView) {
    const startView = this.currentView;
    if (!startView || matchMedia("(prefers-reduced-motion)").matches) {
      this.jumpToView(endView);
      return;
    }
    const startTime = performance.now();
    const pixelDistance = getDistance(startView, endView) * endView.scale;
    const duration =
      Math.min(MAX_TRANSITION_DURATION, MIN_TRANSITION_DURATION + pixelDistance / TRANSITION_SPEED);
    const advanceTransition = () => {
      const progress = (performance.now() - startTime) / duration;
      if (progress >= 1) {
        this.applyView(endView);
        return;
      }
      const easedProgress = Math.sin(progress * Math.PI / 2);
      this.applyView(interpolateViews(startView, endView, easedProgress));
      this.animationFrameId = requestAnimationFrame(advanceTransition);
    };
    cancelAnimationFrame(this.animationFrameId);
    this.targetView = endView;
    advanceTransition();
  }

  // Center the view on a `point` that the user selected. It stays there until the next step.
  panToPoint(point, scale = this.currentView.scale) {
    Dock.removeFrom(this.layout);
    this.jumpToView({ ...this.layout.clampViewCenter(point, this.getViewSize(scale)), scale });
  }

  // Move the content at the screen point `start` to `end`, and multiply the scale by `zoomFactor`.
  applyGesture(start, end, zoomFactor) {
    const { x, y, scale } = this.currentView;
    let newScale = scale;
    if (zoomFactor !== 1) {
      newScale = this.clampScale(scale * zoomFactor);
      this.userScale = newScale;
    }
    const screenCenter = getCenter(this.element.getBoundingClientRect());
    const newCenter = {
      x: x + (start.x - screenCenter.x) / scale - (end.x - screenCenter.x) / newScale,
      y: y + (start.y - screenCenter.y) / scale - (end.y - screenCenter.y) / newScale,
    };
    this.panToPoint(newCenter, newScale);
  }

  // Pan with one pointer, and pan and zoom with several.
  bindPointerEvents() {
    const { element } = this;
    const lastEvents = new Map(); // of each pointer that is down, by pointerId
    const getPointerBox = () => getBoundingBox([...lastEvents.values()]);
    const getDiagonal = box => Math.hypot(box.width, box.height) || 1; // 1 for a single pointer

    element.onpointerdown = event => {
      if (event.button !== 0) return;
      element.setPointerCapture(event.pointerId);
      lastEvents.set(event.pointerId, event);
    };
    element.onpointermove = event => {
      const lastEvent = lastEvents.get(event.pointerId);
      if (!lastEvent) return;
      const isFirstMove = lastEvent.type === "pointerdown";
      if (isFirstMove && getDistance(event, lastEvent) < DRAG_THRESHOLD) return;
      const oldBox = getPointerBox();
      lastEvents.set(event.pointerId, event);
      const newBox = getPointerBox();
      const zoomFactor = getDiagonal(newBox) / getDiagonal(oldBox);
      this.applyGesture(getCenter(oldBox), getCenter(newBox), zoomFactor);
    };
    element.onpointerup = element.onpointercancel = event => lastEvents.delete(event.pointerId);
  }

  // Zoom at the pointer while Ctrl or Meta is held. Without them, the wheel scrolls the page.
  bindWheelEvents() {
    this.element.addEventListener("wheel", event => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const delta = clamp(event.deltaY, -MAX_WHEEL_DELTA, MAX_WHEEL_DELTA);
      this.applyGesture(event, event, Math.exp(-delta * WHEEL_ZOOM_RATE));
    }, { passive: false });
  }
}

// Return the view at `t`, from 0 to 1. The center and the size (1 / scale) change linearly.
function interpolateViews(start, end, t) {
  const interpolate = (a, b) => a + (b - a) * t;
  return {
    x: interpolate(start.x, end.x),
    y: interpolate(start.y, end.y),
    scale: 1 / interpolate(1 / start.scale, 1 / end.scale),
  };
}
