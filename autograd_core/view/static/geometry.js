// Functions on points ({x, y}), sizes ({width, height}) and boxes (DOMRect).

function getBoundingBox(points) {
  const xs = points.map(point => point.x);
  const ys = points.map(point => point.y);
  const left = Math.min(...xs);
  const top = Math.min(...ys);
  return new DOMRect(left, top, Math.max(...xs) - left, Math.max(...ys) - top);
}

// Return the top left and the bottom right corner of a box.
function getCorners({ x, y, width, height }) {
  return [{ x, y }, { x: x + width, y: y + height }];
}

// Return the smallest box that contains all `boxes`.
function mergeBoxes(boxes) {
  return getBoundingBox(boxes.flatMap(getCorners));
}

function getCenter({ x, y, width, height }) {
  return { x: x + width / 2, y: y + height / 2 };
}

// Return a box of `size` around `center`. A negative width or height counts as 0.
function createCenteredBox(center, size) {
  const width = Math.max(0, size.width);
  const height = Math.max(0, size.height);
  return new DOMRect(center.x - width / 2, center.y - height / 2, width, height);
}

// Return the point in `box` that is nearest to (x, y).
function clampToBox({ x, y }, box) {
  return { x: clamp(x, box.left, box.right), y: clamp(y, box.top, box.bottom) };
}

function getDistance(a, b) {
  return Math.hypot(a.x - b.x, a.y - b.y);
}

// Return the distance from `point` to `box`, which is 0 inside the box.
function getDistanceToBox(point, box) {
  return getDistance(point, clampToBox(point, box));
}

function isOutsideBox(point, box) {
  return getDistanceToBox(point, box) > 0;
}

// Format `points` for the `points` or `d` attribute of an SVG shape.
function formatPoints(points) {
  return points.map(({ x, y }) => `${x},${y}`).join(" ");
}

function formatViewBox({ x, y, width, height }) {
  return `${x} ${y} ${width} ${height}`;
}

// Return the attributes of an SVG <rect> that covers a box.
function getRectAttributes({ x, y, width, height }) {
  return { x, y, width, height };
}
