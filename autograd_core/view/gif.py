"""Encoding of animated GIFs, for the slides of `explain` and for `nn.watch`."""

import io
from collections.abc import Iterable

from PIL import Image

MAX_COLOR_COUNT = 256


def quantize_image(image: Image.Image, color_count: int = MAX_COLOR_COUNT) -> Image.Image:
    """Convert the RGB `image` to a palette image with at most `color_count` colors."""
    # Pillow's default method loses light tints, and dithering would add noise to text.
    return image.quantize(color_count, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def encode_gif(
    frames: Iterable[Image.Image],
    frame_duration: int,
    last_frame_duration: int,
    palette_source: Image.Image | None = None,
) -> bytes:
    """Return the bytes of a looping GIF of one or more RGB `frames`.

    `frame_duration` and `last_frame_duration` are in milliseconds. With `palette_source`, all
    frames share a palette of that image's colors, so that the file stores only the pixels that
    change. Otherwise each frame has its own palette.
    """
    if palette_source is None:
        # Pillow needs one unused palette index to mark unchanged pixels as transparent.
        images = [quantize_image(frame, MAX_COLOR_COUNT - 1) for frame in frames]
    else:
        palette = quantize_image(palette_source)
        images = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]

    first_image, *other_images = images
    durations = [frame_duration] * len(other_images) + [last_frame_duration]
    buffer = io.BytesIO()
    first_image.save(
        buffer, "GIF", save_all=True, append_images=other_images, duration=durations, loop=0
    )
    return buffer.getvalue()
