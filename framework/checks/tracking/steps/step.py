"""What all steps have in common."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from ...elements import Array
from ..intervals.enclosures import (
    Enclosure,
)
from ..noise import Run, Sample
from ..precision import Precision


class Step:  # no ABC, which would slow down the many questions of a step's kind
    """Values are float64, whatever kind of number they stand for. No method may change its operands."""

    rounds = False

    @abstractmethod
    def exact(self, *values: Array) -> Array: ...

    @abstractmethod
    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure: ...

    @abstractmethod
    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample: ...

    def value_of(self, operands: Sequence[Sample | Enclosure]) -> Array:
        return np.asarray(self.exact(*(operand.value for operand in operands)))


def or_unknown(error: Array | None, operands: Sequence[Sample], is_elementwise: bool) -> Array | None:
    """A comparison would drop the NaN that says that nothing is known of an operand."""
    for operand in operands:
        if error is not None and operand.error is not None and (is_unknown := np.isnan(operand.error)).any():
            error = np.where(is_unknown if is_elementwise else True, np.nan, error)
    return error
