// Drawing the shapes of shapes.py on a canvas. rasterizer.py does the same with Pillow.

function drawText(context, { x, y, text, align, color, size, bold }) {
  context.font = `${bold ? 600 : 400} ${size}px system-ui, sans-serif`;
  context.textAlign = align;
  context.fillStyle = color;
  context.fillText(text, x, y);
}

function drawPolylines(context, { paths, color, width }) {
  context.strokeStyle = color;
  context.lineWidth = width;
  context.beginPath();
  for (const path of paths) {
    for (let i = 0; i < path.length; i += 2) {
      if (i === 0) context.moveTo(path[i], path[i + 1]);
      else context.lineTo(path[i], path[i + 1]);
    }
  }
  context.stroke();
}

function drawMarkers(context, { centers, fill, stroke, radius }) {
  context.fillStyle = fill;
  context.strokeStyle = stroke;
  context.lineWidth = 1;
  const pathRadius = radius - context.lineWidth / 2; // `radius` includes the stroke
  for (let i = 0; i < centers.length; i += 2) {
    context.beginPath();
    context.arc(centers[i], centers[i + 1], pathRadius, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}

function drawHeatmap(context, { box: [left, top, right, bottom], pixels, colors }) {
  const resolution = Math.sqrt(pixels.length);
  const imageData = new ImageData(resolution, resolution);
  const pixelBuffer = new DataView(imageData.data.buffer);
  const rgbaColors = colors.map(color => parseInt(color.slice(1) + "ff", 16));
  for (let i = 0; i < pixels.length; i++) {
    pixelBuffer.setUint32(4 * i, rgbaColors[pixels.charCodeAt(i)]);
  }
  // putImageData cannot scale, so the pixels pass through a temporary canvas.
  const sourceCanvas = document.createElement("canvas");
  sourceCanvas.width = sourceCanvas.height = resolution;
  sourceCanvas.getContext("2d").putImageData(imageData, 0, 0);
  context.drawImage(sourceCanvas, left, top, right - left, bottom - top);
}

const DRAW_FUNCTIONS = {
  Text: drawText,
  Polylines: drawPolylines,
  Markers: drawMarkers,
  Heatmap: drawHeatmap,
};

// Replace the content of `canvas` with `shapes`. `width` and `height` are in panel units.
function drawShapes(canvas, width, height, shapes) {
  const scale = Math.max(1, canvas.clientWidth * devicePixelRatio / width);
  canvas.width = Math.round(width * scale);
  canvas.height = Math.round(height * scale);
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.textBaseline = "middle";
  context.lineJoin = "round";
  for (const shape of shapes) DRAW_FUNCTIONS[shape.type](context, shape);
  const texts = shapes.filter(shape => shape.type === "Text");
  canvas.ariaLabel = texts.map(shape => shape.text).join("; ");
}
