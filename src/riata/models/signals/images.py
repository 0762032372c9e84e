"""The channels of an image, and the graph of its pixels."""

import math
from typing import Any

import numpy as np

from riata._common import checks
from riata._numerics.differences.graph import Graph

COLOUR_CHANNELS = (3, 4)  # of RGB and of RGBA


def read_channel_axis(shape: tuple[int, ...], given: Any) -> int | None:
    """The axis that holds the channels of an image, if any does."""
    if given is None or len(shape) < 2:
        return None
    if not isinstance(given, str):
        return checks.count(given, "channel_axis", -len(shape), len(shape) - 1) % len(shape)
    checks.choice(given, "channel_axis", ["auto"])
    if len(shape) > 2 and shape[-1] in COLOUR_CHANNELS and min(shape[-3:-1]) > max(COLOUR_CHANNELS):
        return len(shape) - 1
    if len(shape) == 3 and shape[0] in COLOUR_CHANNELS and min(shape[1:]) > 2 * max(COLOUR_CHANNELS):
        raise ValueError(
            f"y has shape {shape}, which may be a colour image or a thin volume: "
            "give channel_axis=0 for the one, or channel_axis=None for the other"
        )
    return None


def pixel_graph(shape: tuple[int, ...], channel_axis: int | None) -> Graph:
    pixels = np.arange(math.prod(shape)).reshape(shape)
    # An edge joins each pixel, its tail, to the next along an axis, its head.
    leading = [(slice(None),) * axis for axis in range(len(shape)) if axis != channel_axis]
    tails = np.concatenate([pixels[(*skipped, slice(None, -1))] for skipped in leading], axis=None)
    heads = np.concatenate([pixels[(*skipped, slice(1, None))] for skipped in leading], axis=None)
    return Graph(pixels.size, tails, heads)
