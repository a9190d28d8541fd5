"""The colors of all diagrams and plots, from Okabe and Ito's palette for color-blind readers."""

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
VERMILION = "#d55e00"
YELLOW = "#f0e442"

INK = "#1f2328"  # foreground
GREY = "#656d76"  # secondary text and borders
PAPER = "#ffffff"  # background

FORWARD = BLUE  # values of the forward pass
BACKWARD = "#a34400"  # gradients: vermilion, darkened so that small text is legible when shaded
HIGHLIGHT = GREEN  # the selected path or step
ALARM = YELLOW  # the background of a warning
POSITIVE = BLUE  # a positive weight
NEGATIVE = VERMILION  # a negative weight
SERIES = (ORANGE, BLUE, GREEN, PURPLE, SKY, VERMILION, YELLOW, INK)  # classes or curves, in order


def tint(color: str, strength: float) -> str:
    """Return the "#rrggbb" `color` blended with white: `strength` 0 is white, and 1 is `color`.

    >>> tint("#000000", 0.2)
    '#cccccc'
    """
    channels = bytes.fromhex(color.removeprefix("#"))
    return "#" + bytes(round(255 + (channel - 255) * strength) for channel in channels).hex()
