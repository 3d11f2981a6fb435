"""Prior boxes."""

import numpy as np

from kerncheck.core import PriorBoxLayerInfo, Size2D

from .quantizing import Array


def prior_box_layer(layer: Size2D, image: Size2D, info: PriorBoxLayerInfo) -> Array:
    """Two rows: (xmin, ymin, xmax, ymax) of each box of each cell, and the variances of each."""
    image_size = np.array((image.width, image.height) if 0 in info.img_size else info.img_size, np.float32)
    cells = np.array((layer.width, layer.height), np.float32)
    steps = image_size / cells if 0 in info.steps else np.array(info.steps, np.float32)
    grid = np.stack(np.meshgrid(np.arange(cells[0], dtype=np.float32), np.arange(cells[1], dtype=np.float32)), axis=-1)
    centres = ((grid + np.float32(info.offset)) * steps).reshape(-1, 1, 2)
    halves = _box_sizes(info) / 2
    boxes = (np.concatenate([centres - halves, centres + halves], axis=-1) / np.tile(image_size, 2)).ravel()
    variances = np.tile(np.array(info.variances, np.float32), boxes.size // len(info.variances))
    return np.stack([boxes.clip(0, 1) if info.clip else boxes, variances])


def _box_sizes(info: PriorBoxLayerInfo) -> Array:
    """Width and height of each box of a cell."""
    roots = np.sqrt(np.array(_other_ratios(info), np.float32))
    sizes = []
    for index, side in enumerate(np.array(info.min_sizes, np.float32)):
        sizes.append((side, side))
        if info.max_sizes:
            sizes.append((np.sqrt(side * np.float32(info.max_sizes[index])),) * 2)
        sizes += [(side * root, side / root) for root in roots]
    return np.array(sizes, np.float32)


def _other_ratios(info: PriorBoxLayerInfo) -> list[float]:
    """Those besides 1. They are worked out here, since the operator uses `info.expanded_aspect_ratios`."""
    ratios: list[float] = []
    for ratio in info.aspect_ratios:
        if not np.any(np.abs(np.subtract([1, *ratios], ratio)) < 1e-6):
            ratios.append(ratio)
            if info.flip:
                with np.errstate(divide="ignore"):
                    ratios.append(np.reciprocal(float(ratio)))
    return ratios
