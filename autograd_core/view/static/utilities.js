// Helper functions for the scripts of both players.

function clamp(value, min, max) {
  return Math.max(min, Math.min(max, value));
}

// Return the bytes that the base64 `text` encodes.
function decodeBase64(text) {
  return Uint8Array.from(atob(text), character => character.charCodeAt(0));
}

// Append a new element to `parent`, in the parent's namespace (HTML or SVG), and return it.
function appendElement(parent, tagName, attributes = {}) {
  const element = document.createElementNS(parent.namespaceURI, tagName);
  setAttributes(element, attributes);
  return parent.appendChild(element);
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}
