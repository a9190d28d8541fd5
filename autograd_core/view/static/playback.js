// The playback controls of every player: Back, Next, Play, the slider and the keyboard shortcuts.

const CONTROLS_HTML = `<nav>
  <button id="back" title="Left arrow or Page Up">Back</button>
  <button id="next" title="Right arrow or Page Down">Next</button>
  <button id="play" title="Space">Play</button>
  <input id="slider" type="range" min="0"><span id="status"></span>
</nav>`;

// The base class of a custom element that plays a sequence of frames. A subclass implements:
//   initialize()        loads its data, and then calls createShadowTree and seekToFrame
//   renderFrame(index)  displays one frame, and sets the text of #status
// The attribute `standalone` marks a player that is the only content of its page.
class PlayerElement extends HTMLElement {
  frameIndex = 0;
  lastFrameIndex = 0;
  #frameDuration;
  #timerId = null;
  #keyBindings = {};
  #isInitialized = false;

  connectedCallback() {
    // The capture phase runs before JupyterLab's listener, which also binds the arrow keys.
    window.addEventListener("keydown", this.#handleKeyDown, { capture: true });
    if (this.#isInitialized) return; // notebooks detach outputs and attach them again
    this.#isInitialized = true;
    this.initialize();
  }

  disconnectedCallback() {
    window.removeEventListener("keydown", this.#handleKeyDown, { capture: true });
    this.#pausePlayback();
  }

  getElement(id) {
    return this.shadowRoot.getElementById(id);
  }

  // Create the controls, followed by `contentHtml`. In a shadow tree, ids and styles cannot
  // conflict with those of the page or of another player.
  // `colors` become CSS custom properties, and `frameDuration` is in milliseconds.
  // `keyBindings` maps additional keys to their handlers.
  createShadowTree({ contentHtml, colors, frameCount, frameDuration, sliderLabel, keyBindings }) {
    this.attachShadow({ mode: "open" }).innerHTML =
      `<style>${STYLESHEET}</style><main>${CONTROLS_HTML}${contentHtml}</main>`;
    for (const [name, color] of Object.entries(colors)) this.style.setProperty(`--${name}`, color);
    this.lastFrameIndex = frameCount - 1;
    this.#frameDuration = frameDuration;
    this.getElement("slider").max = this.lastFrameIndex;
    this.getElement("slider").ariaLabel = sliderLabel;
    this.#bindControls(keyBindings);
  }

  // Display the frame at `index`, clamped to the valid range. Playback stops at the last frame.
  seekToFrame(index) {
    this.frameIndex = clamp(index, 0, this.lastFrameIndex);
    const isLastFrame = this.frameIndex === this.lastFrameIndex;
    this.getElement("slider").value = this.frameIndex;
    this.getElement("back").ariaDisabled = this.frameIndex === 0;
    this.getElement("next").ariaDisabled = isLastFrame;
    if (isLastFrame) this.#pausePlayback();
    this.renderFrame(this.frameIndex);
  }

  #bindControls(extraKeyBindings) {
    const pauseAndSeek = index => {
      this.#pausePlayback();
      this.seekToFrame(index);
    };
    const stepBack = () => pauseAndSeek(this.frameIndex - 1);
    const stepForward = () => pauseAndSeek(this.frameIndex + 1);
    const togglePlayback = () =>
      this.#timerId === null ? this.#startPlayback() : this.#pausePlayback();

    this.getElement("back").onclick = stepBack;
    this.getElement("next").onclick = stepForward;
    this.getElement("play").onclick = togglePlayback;
    this.getElement("slider").oninput = event => pauseAndSeek(event.target.valueAsNumber);
    this.#keyBindings = {
      ArrowLeft: stepBack,
      PageUp: stepBack,
      ArrowRight: stepForward,
      PageDown: stepForward,
      Home: () => pauseAndSeek(0),
      End: () => pauseAndSeek(this.lastFrameIndex),
      " ": togglePlayback,
      ...extraKeyBindings,
    };

    // After a pointer click the player takes the focus, so that Space toggles playback. A button
    // that was activated from the keyboard (`detail` is 0) keeps the focus.
    this.tabIndex = 0;
    this.onclick = event => {
      if (event.detail > 0) this.focus({ preventScroll: true });
    };
  }

  // Handle a bound key that is pressed without modifiers. All other keys propagate to the page.
  #handleKeyDown = event => {
    const handler = this.#keyBindings[event.key];
    const isTarget = this.hasAttribute("standalone") || event.composedPath().includes(this);
    if (!handler || !isTarget) return;

    const isShiftModifier = event.shiftKey && !"+=".includes(event.key); // these may need Shift
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey || isShiftModifier;
    const activatesButton =
      event.key === " " && this.shadowRoot.activeElement?.localName === "button";
    if (hasModifier || activatesButton) return;

    event.preventDefault();
    event.stopPropagation();
    handler();
  };

  // Advance by one frame immediately, or restart from the first frame if at the last.
  #startPlayback() {
    this.#timerId = setInterval(() => this.seekToFrame(this.frameIndex + 1), this.#frameDuration);
    this.getElement("play").textContent = "Pause";
    this.seekToFrame(this.frameIndex === this.lastFrameIndex ? 0 : this.frameIndex + 1);
  }

  #pausePlayback() {
    if (this.#timerId === null) return;
    clearInterval(this.#timerId);
    this.#timerId = null;
    this.getElement("play").textContent = "Play";
  }
}
