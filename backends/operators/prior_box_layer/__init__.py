"""Prior box: the default boxes of each cell of a detection layer. Only the sizes of the inputs matter."""

from collections.abc import Iterator

import numpy as np

from kerncheck.core import DataType, PriorBoxLayerInfo, Status, TensorInfo, TensorShape

from ...device.tensor import Tensor
from ...opencl.backend import backend
from ..opencl import Work, launch
from ..operator import Operator, first_broken, input_rules, output_rules


class PriorBoxLayer(Operator):
    """The rules and the configuration of prior box, on any backend. A subclass launches the kernels."""

    data_types = (DataType.F32,)

    @classmethod
    @first_broken
    def validate(
        cls, layer: TensorInfo, image: TensorInfo, output: TensorInfo, info: PriorBoxLayerInfo
    ) -> Iterator[Status]:
        """The first rule that these arguments break, if any."""
        yield input_rules(layer, cls.data_types)
        if (image.data_type, image.data_layout) != (layer.data_type, layer.data_layout):
            yield Status("inputs_differ", "the layer and the image differ in type or layout")
        if min(info.img_size) < 0 or (image.is_empty and not all(info.img_size)):
            yield Status("image_size", f"neither img_size, {info.img_size}, nor the image gives a size")
        if len(info.variances) not in (1, 4):
            yield Status("variances", f"there are {len(info.variances)} variances, not 1 or 4")
        if min(info.steps) < 0:
            yield Status("steps", f"a step is negative in {info.steps}")
        if not info.min_sizes:
            yield Status("min_sizes", "there are no min sizes")
        if len(info.max_sizes) not in (0, len(info.min_sizes)):
            yield Status("max_sizes_count", f"{len(info.max_sizes)} max sizes go with {len(info.min_sizes)} min sizes")
        if any(largest < smallest for smallest, largest in zip(info.min_sizes, info.max_sizes, strict=False)):
            yield Status("max_below_min", "a max size is below its min size")
        # The boxes are a plain table, so either layout describes them.
        yield output_rules(output, _output_info(layer, info).replace(data_layout=output.data_layout))

    def configure(self, layer: Tensor, image: Tensor, output: Tensor, info: PriorBoxLayerInfo) -> None:
        """Take the arguments, and describe the output in full. Raises ValueError unless `validate` accepts them."""
        self.require_valid(layer, image, output, info)
        output.auto_initialise(_output_info(layer.info, info))
        self._output, self._info = output, info
        self._layer_size = layer.extents[:2]
        self._image_size = info.img_size if all(info.img_size) else image.extents[:2]
        derived = self._image_size[0] / self._layer_size[0], self._image_size[1] / self._layer_size[1]
        self._steps = info.steps if all(info.steps) else derived


def _output_info(layer: TensorInfo, info: PriorBoxLayerInfo) -> TensorInfo:
    priors = len(info.expanded_aspect_ratios) * len(info.min_sizes) + len(info.max_sizes)
    return TensorInfo(TensorShape(layer.logical_shape[0] * layer.logical_shape[1] * priors * 4, 2), DataType.F32)


class CLPriorBoxLayer(PriorBoxLayer):
    """Prior box, on OpenCL."""

    backend = backend

    def run(self) -> None:
        info = self._info
        ratios = info.expanded_aspect_ratios
        launch(
            "prior_box_layer",
            Work((*self._layer_size, len(info.min_sizes))),
            self._output,
            self._layer_size,
            self._image_size,
            self._steps,
            info.offset,
            np.array(info.min_sizes, np.float32),
            np.array(info.max_sizes or [0], np.float32),
            bool(info.max_sizes),
            np.array(ratios, np.float32),
            len(ratios),
            np.resize(info.variances, 4),
            info.clip,
        )
