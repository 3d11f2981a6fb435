"""Earlier results keep shades in place of values. The page shows those as well as they allow."""

import base64
from typing import Any

import numpy as np

_BRIGHTEST = 254  # and one more is not finite


def up_to_date(picture: dict[str, Any]) -> dict[str, Any] | None:
    """None if it is damaged."""
    if "views" in picture:
        return picture
    try:
        return _from_shades(picture)
    except (KeyError, TypeError, ValueError):
        return None


def _from_shades(picture: dict[str, Any]) -> dict[str, Any]:
    (rows, columns), (height, width), (low, high) = picture["shape"], picture["cells"], picture["range"]
    shades = np.frombuffer(base64.b64decode(picture["shades"]), np.uint8).reshape(3, height * width)
    share = shades[:2] / _BRIGHTEST
    target, reference = np.where(shades[:2] > _BRIGHTEST, np.nan, low * (1 - share) + high * share)
    tops, lefts = np.arange(height) * rows // height, np.arange(width) * columns // width
    view = {
        "plane": [0] * len(picture["plane"]),
        "corner": [0, 0],
        "size": [rows, columns],
        "cells": [height, width],
        "at": (tops[:, None] * columns + lefts).ravel().tolist(),
        "wrong": [],
        "states": "".join(np.where(shades[2], "x", ".")),
        "target": " ".join(f"{value:.3g}" for value in target),
        "reference": " ".join(f"{value:.3g}" for value in reference),
    }
    return {
        "caption": "From an older release, which kept values and places only roughly",
        "origin": [*picture["plane"], 0, 0],
        "extents": [1] * len(picture["plane"]) + [rows, columns],
        "views": [view],
    }
