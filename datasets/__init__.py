"""Named tables."""

from .col2im_tables import col2im_matrices
from .general_tables import data_layouts, large_shapes, small_shapes, tensor_paddings, vector_sizes, work_group_sizes
from .pooling_layer_tables import large_pooling_shapes, pooling_types, pooling_windows, small_pooling_shapes
from .prior_box_layer_tables import large_prior_boxes, small_prior_boxes
from .roi_pooling_layer_tables import small_rois
from .scale_tables import border_modes, interpolation_policies, sampling_policies
from .shape_tables import element_shapes, large_element_shapes, large_row_shapes, row_shapes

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
