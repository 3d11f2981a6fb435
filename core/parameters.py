"""The parameters of the bundled operators. Those that ACL prints in case names print the same here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import auto

from .record import NamedEnum, Record

_SAME_RATIO = 1e-6


class PoolingType(NamedEnum):
    """What pooling takes of a window: its maximum, its mean, or its root mean square."""

    MAX = auto()
    AVG = auto()
    L2 = auto()


class DimensionRoundingType(NamedEnum):
    """Whether a last window that does not fit is dropped (FLOOR) or kept (CEIL)."""

    FLOOR = auto()
    CEIL = auto()


class InterpolationPolicy(NamedEnum):
    """How scale computes an output from the inputs around its position."""

    NEAREST_NEIGHBOR = auto()
    BILINEAR = auto()
    AREA = auto()


class BorderMode(NamedEnum):
    """What lies outside the input: nothing that may be used, a constant, or the nearest element."""

    UNDEFINED = auto()
    CONSTANT = auto()
    REPLICATE = auto()


class SamplingPolicy(NamedEnum):
    """Where in a pixel its sample lies."""

    TOP_LEFT = auto()
    CENTER = auto()


@dataclass(frozen=True)
class Size2D(Record):
    """The size of a plane or a window. It prints as `WxH`."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class PadStrideInfo(Record):
    """A pad is one number for both sides, or a pair: (left, right) and (top, bottom)."""

    stride_x: int = 1
    stride_y: int = 1
    pad_x: int | tuple[int, int] = 0
    pad_y: int | tuple[int, int] = 0
    rounding: DimensionRoundingType = DimensionRoundingType.FLOOR

    @property
    def left_right(self) -> tuple[int, int]:
        """`pad_x` as a pair."""
        return self.pad_x if isinstance(self.pad_x, tuple) else (self.pad_x, self.pad_x)

    @property
    def top_bottom(self) -> tuple[int, int]:
        """`pad_y` as a pair."""
        return self.pad_y if isinstance(self.pad_y, tuple) else (self.pad_y, self.pad_y)

    def __str__(self) -> str:
        return f"{self.stride_x},{self.stride_y};" + ",".join(map(str, self.left_right + self.top_bottom))


@dataclass(frozen=True)
class PoolingLayerInfo(Record):
    """Pooling's parameters. With `exclude_padding`, a mean divides only by the elements inside the input."""

    pool_type: PoolingType
    pool_size: Size2D | None = None  # None pools each plane as a whole
    pad_stride: PadStrideInfo = field(default_factory=PadStrideInfo)
    exclude_padding: bool = False


@dataclass(frozen=True)
class ROIPoolingLayerInfo(Record):
    """The number of bins along each axis, and the factor from a ROI's corners to the input's pixels."""

    pooled_width: int
    pooled_height: int
    spatial_scale: float

    def __str__(self) -> str:
        return f"{self.pooled_width}x{self.pooled_height}~{self.spatial_scale:g}"


@dataclass(frozen=True)
class ScaleKernelInfo(Record):
    """Scale's parameters. With `align_corners`, the first and the last pixels of input and output coincide."""

    interpolation_policy: InterpolationPolicy
    border_mode: BorderMode
    constant_border_value: float = 0  # as stored, so a quantised code for a quantised tensor
    sampling_policy: SamplingPolicy = SamplingPolicy.CENTER
    align_corners: bool = False


@dataclass(frozen=True)
class PriorBoxLayerInfo(Record):
    """If either entry of `img_size`, or of `steps`, is 0, both are derived from the inputs."""

    min_sizes: Sequence[float]
    variances: Sequence[float]
    offset: float
    flip: bool = True
    clip: bool = False
    max_sizes: Sequence[float] = ()
    aspect_ratios: Sequence[float] = ()
    img_size: tuple[int, int] = (0, 0)
    steps: tuple[float, float] = (0, 0)

    def __post_init__(self) -> None:
        sequences = ("min_sizes", "variances", "max_sizes", "aspect_ratios", "img_size", "steps")
        self._normalise(**{name: tuple(getattr(self, name)) for name in sequences})

    @property
    def expanded_aspect_ratios(self) -> list[float]:
        """1, then each given ratio that is new, followed by its reciprocal if `flip` is set."""
        ratios = [1.0]
        for ratio in self.aspect_ratios:
            if all(abs(ratio - known) >= _SAME_RATIO for known in ratios):
                ratios += [ratio, 1 / ratio if ratio else math.inf] if self.flip else [ratio]
        return ratios

    def __str__(self) -> str:
        return (
            f"{{Clip:{self.clip:d}Flip:{self.flip:d}StepX:{self.steps[0]:g}StepY:{self.steps[1]:g}"
            f"MinSizes:{len(self.min_sizes)}MaxSizes:{len(self.max_sizes)}"
            f"ImgSizeX:{self.img_size[0]}ImgSizeY:{self.img_size[1]}"
            f"Offset:{self.offset:g}Variances:{len(self.variances)}}}"
        )
