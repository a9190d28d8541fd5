"""Step-by-step explanations of the chain rule: text, an interactive player, slides and formulas.

`steps` is the public API. `sweep` records each application of the chain rule, and `captions`
describes it. `frames` and `player` build the interactive player, and `slides` a PDF or a GIF.
"""
