"""The animation of a training run.

`watch` runs `fit` with a `sampler`, which records snapshots of the model through a `probe`.
`network`, `output` and `charts` each lay out a snapshot as a panel of `shapes`, and `timeline`
combines the panels into frames. The two renderers only draw those shapes: `rasterizer` for PNG and
GIF files, and canvas.js for the player that `page` embeds in HTML.
"""
