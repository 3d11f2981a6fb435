"""Tables for prior boxes."""

from kerncheck.core import PriorBoxLayerInfo, TensorShape
from kerncheck.framework import table
from kerncheck.framework.declare.columns import describe


class _ListedInFull(PriorBoxLayerInfo):
    """These two tables print their info in another way in ACL, down to the closing colon."""

    def __str__(self) -> str:
        lists = (self.min_sizes, self.max_sizes, self.variances)
        min_sizes, max_sizes, variances = (describe([float(number) for number in numbers]) for numbers in lists)
        return (
            f"Clip:{self.clip:d}Flip:{self.flip:d}StepX:{self.steps[0]:g}StepY:{self.steps[1]:g}"
            f"MinSizes:{min_sizes}MaxSizes:{max_sizes}ImgSizeX:{self.img_size[0]}ImgSizeY:{self.img_size[1]}"
            f"Offset:{self.offset:g}Variances:{variances}:"
        )


_info = _ListedInFull([30], [0.1, 0.1, 0.2, 0.2], 0.5, max_sizes=[60], aspect_ratios=[2], img_size=(8, 8), steps=(8, 8))

small_prior_boxes = table(["In", "Info"], [(TensorShape(4, 4), _info)])
large_prior_boxes = table(["In", "Info"], [(TensorShape(150, 245, 4, 12), _info)])
