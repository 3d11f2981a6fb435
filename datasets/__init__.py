"""Named tables."""

from .col2im import col2im_matrices
from .general import data_layouts, large_shapes, small_shapes, tensor_paddings, vector_sizes, work_group_sizes
from .pooling_layer import large_pooling_shapes, pooling_types, pooling_windows, small_pooling_shapes
from .prior_box_layer import large_prior_boxes, small_prior_boxes
from .roi_pooling_layer import small_rois
from .scale import border_modes, interpolation_policies, sampling_policies
from .shapes import element_shapes, large_element_shapes, large_row_shapes, row_shapes

__all__ = [
    "border_modes",
    "col2im_matrices",
    "data_layouts",
    "element_shapes",
    "interpolation_policies",
    "large_element_shapes",
    "large_pooling_shapes",
    "large_prior_boxes",
    "large_row_shapes",
    "large_shapes",
    "pooling_types",
    "pooling_windows",
    "row_shapes",
    "sampling_policies",
    "small_pooling_shapes",
    "small_prior_boxes",
    "small_rois",
    "small_shapes",
    "tensor_paddings",
    "vector_sizes",
    "work_group_sizes",
]
