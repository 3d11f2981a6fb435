"""Launch scale.cl."""

from kerncheck.core import BorderMode, InterpolationPolicy

from ...opencl.backend import backend
from ..opencl import ELEMENT_DEFINES, STRIP, launch, strips
from . import Scale

_COPYING_STRIP = 16  # a copy has less work among which to share its set-up


class CLScale(Scale):
    """Scale, on OpenCL."""

    backend = backend

    def run(self) -> None:
        output, info = self._output, self._info
        strip = _COPYING_STRIP if self._policy is InterpolationPolicy.NEAREST_NEIGHBOR else STRIP
        defines = {**ELEMENT_DEFINES[output.info.data_type], self._policy.name: 1, "STRIP": strip}
        if self._policy is InterpolationPolicy.BILINEAR:
            defines["REPLICATE"] = info.border_mode is BorderMode.REPLICATE
        launch(
            "scale",
            strips(output, strip),
            self._input,
            output,
            self._ratios,
            self._centre,
            info.align_corners,
            self._border,
            **defines,
        )
