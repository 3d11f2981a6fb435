"""Tables for ROI pooling."""

from kerncheck.core import ROIPoolingLayerInfo, TensorShape
from kerncheck.framework import table

# Channels, batches, bins along each axis, ROIs.
_FEW = [(1, 1, 7, 1), (3, 4, 7, 1), (3, 1, 7, 10), (10, 1, 7, 80)]
_MANY = [(80, 4, 7, 80), (3, 1, 9, 40), (10, 1, 9, 80), (80, 8, 9, 80)]

small_rois = table(
    ["In", "Info", "ROIS"],
    [
        (TensorShape(50, 47, channels, batches), ROIPoolingLayerInfo(bins, bins, spatial_scale), TensorShape(5, rois))
        for spatial_scale, entries in [(1 / 4, _FEW + _MANY), (1 / 8, _MANY), (1 / 16, _MANY)]
        for channels, batches, bins, rois in entries
    ],
)
