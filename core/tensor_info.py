"""All that is known of a tensor but its values."""

from dataclasses import dataclass, field
from functools import cached_property

from .data_types import DataLayout, DataType
from .padding import PaddingSize
from .quantization import QuantizationInfo
from .record import Record
from .shape import TensorShape, ValidRegion


@dataclass(frozen=True)
class TensorInfo(Record):
    """`shape` is as stored, so (c, w, h, n) for NHWC. An output with the empty shape is filled in by `configure`."""

    shape: TensorShape = field(default_factory=TensorShape)
    data_type: DataType = DataType.F32
    data_layout: DataLayout = DataLayout.NCHW
    quantization: QuantizationInfo = field(default_factory=QuantizationInfo)
    padding: PaddingSize = field(default_factory=PaddingSize)
    is_resizable: bool = True
    region: ValidRegion | None = None  # narrows `valid_region`

    def __post_init__(self) -> None:
        if not (
            isinstance(self.shape, TensorShape)
            and isinstance(self.data_type, DataType)
            and isinstance(self.data_layout, DataLayout)
        ):
            raise TypeError(
                "write TensorInfo(TensorShape(27, 13), DataType.F32, DataLayout.NCHW); "
                f"got TensorInfo({self.shape!r}, {self.data_type}, {self.data_layout})"
            )

    @property
    def is_empty(self) -> bool:
        """Whether it has no elements, as an output has before `configure`."""
        return not self.shape.dimensions

    @cached_property
    def logical_shape(self) -> TensorShape:
        """The shape as (w, h, c, n), whatever the layout."""
        return self.shape.from_layout(self.data_layout)

    @cached_property
    def padded_shape(self) -> TensorShape:
        """The shape of the memory that the tensor takes."""
        shape, padding = self.shape, self.padding
        if self.is_empty or not padding:
            return shape
        return TensorShape(
            padding.left + shape[0] + padding.right, padding.top + shape[1] + padding.bottom, *shape.dimensions[2:]
        )

    @property
    def valid_region(self) -> ValidRegion:
        """Where the values are defined, in logical (w, h, c, n) order: everywhere, unless `region` is set."""
        return self.region or ValidRegion((), self.logical_shape)

    def __str__(self) -> str:
        text = f"Shape={self.shape},DataLayout={self.data_layout},DataType={self.data_type}"
        if not self.data_type.is_quantized:
            return text
        scales, offsets = (self.quantization.scales, self.quantization.offsets) if self.quantization else ((), ())
        return (
            f"{text}, QuantizationInfo={{"
            f"scales.size={len(scales)}, scale(s)=[{', '.join(f'{scale:f}' for scale in scales)}], "
            f"offsets.size={len(offsets)}, offset(s)=[{', '.join(map(str, offsets))}]}}"
        )
