"""Images and samplers.

An image's values lie in a guarded buffer like any array's, and so get the same checks. The program copies them to a
real image for the launch, and back.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.outputs import history_of
from kerncheck.framework.model.arithmetic import Arithmetic
from kerncheck.framework.model.errors import UsageError

from .arrays import Output, Padded, PlainResults
from .memory import View
from .signatures import Parameter
from .transfer import Pending, ReplayableArgument, Transfer

_ELEMENTS = ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32")
_ADDRESSINGS = ("clamp_to_edge", "clamp", "repeat", "mirrored_repeat", "none")
_FILTERS = ("nearest", "linear")
_AXES = ("depth", "height", "width", "channels")


@dataclass(frozen=True)
class Sampler(ReplayableArgument):
    kind = "sampler"

    addressing: str = "clamp_to_edge"
    filter: str = "nearest"
    normalized_coordinates: bool = False

    def send(self, parameter: Parameter, transfer: Transfer) -> Self:
        return self


@dataclass(frozen=True)
class Texels:
    """What a program gets for an image."""

    view: View
    normalized: bool
    sampler: Sampler

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.view.layout.dtype

    @property
    def channels(self) -> int:
        return self.view.layout.stored_shape[-1]

    @property
    def extents(self) -> tuple[int, ...]:
        """The width comes first."""
        return self.view.layout.stored_shape[-2::-1]


class Image(PlainResults, ReplayableArgument):
    """A view of an array, which a kernel sees as an image. A parameter's `lanes` are the image's dimensions."""

    kind = "image"

    settings: tuple[Array, bool, Sampler] | None = None  # which its own views and copies do not get

    def send(self, parameter: Parameter, transfer: Transfer) -> Pending:
        if not self.settings:
            raise TypeError("got a part or a copy of image(...). Take that of the array, and then make the image")
        values, normalized, own_sampler = self.settings
        if self.ndim != parameter.lanes + 1:
            raise TypeError(f"needs the shape ({', '.join(_AXES[-parameter.lanes - 1 :])}), and got {self.shape}")
        if values.dtype == np.float16:  # how an image rounds, and whether it keeps subnormals, is up to the device
            transfer.arithmetic |= Arithmetic.FLUSHES_HALVES
            if not parameter.read_only and (history := history_of(values)):
                history.arithmetic |= Arithmetic.HALF_IMAGE
        return transfer.with_others(parameter, [values], lambda views: Texels(views[0], normalized, own_sampler))


def image(array: ArrayLike, *, normalized: bool = False, sampler: Sampler | None = None) -> Image:
    """An input, an `output` or an `inout` of shape (height, width, channels), or (depth, ...), as an image.

    With `normalized`, the kernel sees integers of 8 or 16 bits as floats up to 1. `sampler` is for GLES, where each
    texture has its own. The result is a view of `array`. Raises UsageError for a shape or a type that no image has.
    """
    if isinstance(array, Padded):
        raise UsageError("An image has no padding. Leave out padded(...).")
    if isinstance(array, Image) and array.settings:
        array = array.settings[0]
    values = array if isinstance(array, Output) else np.asarray(array)
    if not (2 <= values.ndim <= 4 and values.shape[-1] in (1, 2, 4) and values.size):
        raise UsageError(
            f"An image is (height, width, channels) or (depth, height, width, channels), with 1, 2 or 4 channels, "
            f"and is not empty; got {values.shape}."
        )
    if str(values.dtype) not in _ELEMENTS:
        raise UsageError(f"An image holds {', '.join(_ELEMENTS)}; got {values.dtype}.")
    if normalized and (values.dtype.kind == "f" or values.itemsize > 2):
        raise UsageError(f"normalized is for integers of 8 or 16 bits; got {values.dtype}.")
    if not isinstance(sampler, Sampler | None):
        raise UsageError(f'Write sampler=sampler(filter="linear"); got {sampler!r}.')
    result = values.view(Image)
    result.settings = values, normalized, sampler or Sampler()
    return result


def sampler(
    addressing: str = "clamp_to_edge", filter: str = "nearest", normalized_coordinates: bool = False
) -> Sampler:
    """How a kernel reads an image between its texels, and outside them. Raises UsageError for an unknown choice."""
    for name, value, choices in ("addressing", addressing, _ADDRESSINGS), ("filter", filter, _FILTERS):
        if value not in choices:
            raise UsageError(f"A sampler's {name} is one of {', '.join(choices)}; got {value!r}.")
    return Sampler(addressing, filter, bool(normalized_coordinates))
