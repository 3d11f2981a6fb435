"""Reading and writing at computed indices, which rounding may tip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...elements import Array, finite_magnitudes, flat_places
from ..intervals import ranks
from ..intervals.enclosures import Enclosure, Span, anything, moved
from ..noise import Run, Sample, are_quiet, carried, moved_sample
from ..precision import Precision
from .step import Step

# Each candidate for an index costs a pass over the result. An index with more may pick anything.
_CANDIDATES_OF_A_LARGE_ARRAY, _ELEMENTS_FOR_CANDIDATES = 32, 1 << 20


@dataclass(eq=False)
class _Indexing(Step):
    gather: Callable[..., Array]  # takes an array, and the indices

    def _read(self, array: Array, indices: Sequence[Array]) -> Array:
        return np.asarray(self.gather(array, *(np.rint(index).astype(np.intp) for index in indices)))


class _Indices:
    """The enclosures of a step's indices."""

    def __init__(self, enclosures: Sequence[Enclosure]) -> None:
        self._spans = [enclosure.span() for enclosure in enclosures]
        self._in_doubt = [span for span in self._spans if not np.array_equal(span.low, span.high)]
        self.values, self.are_certain = [span.value for span in self._spans], not self._in_doubt

    def count(self, size: int) -> int:
        """Of the candidates that are tried, for so many elements. Raises IndexError if they cannot be listed."""
        if len(self._in_doubt) > 1 or not self._in_doubt[0].is_finite.all():
            raise IndexError
        affordable = max(_CANDIDATES_OF_A_LARGE_ARRAY, _ELEMENTS_FOR_CANDIDATES // max(size, 1024))
        return min(int(ranks.number_of_candidates(self._in_doubt[0]).max()), affordable)

    def candidate(self, number: int) -> list[Array]:
        return [ranks.candidate(span, number) if span in self._in_doubt else span.value for span in self._spans]


@dataclass(eq=False)
class Gathered(_Indexing):
    """Elements of the first operand, at indices that the others hold.

    An index that goes `by_rank` may have more candidates than the runs would meet. Where it tips, the error is
    therefore as large as any element.
    """

    by_rank: bool

    def exact(self, *values: Array) -> Array:
        return self._read(values[0], values[1:])

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        def read(indices: Sequence[Array]) -> Enclosure:
            return moved(lambda array: self._read(array, indices), operands[0])

        indices = _Indices(operands[1:])
        if indices.are_certain:
            return read(indices.values)
        result, places = read(indices.values).span(), flat_places(operands[0].value.shape)
        try:
            for number in range(count := indices.count(result.value.size)):
                other = read(indices.candidate(number)).span()
                result = result.including(other.low, other.high).or_nan(other.may_be_nan)
            has_more = self._read(places, indices.candidate(count - 1)) != self._read(places, indices.candidate(count))
        except IndexError:
            return anything(result.value)
        return result.including(-np.inf, np.inf, has_more).or_nan(has_more)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        if are_quiet(operands[1:]):
            return Sample(value := self.value_of(operands), carried(self.exact, value, operands))
        source, *indices = (operand.about_exact() for operand in operands)
        value = self.value_of([source, *indices])
        known = [index._replace(error=np.nan_to_num(index.errors(), posinf=0, neginf=0)) for index in indices]
        try:
            error = Sample(value, carried(self.exact, value, [source, *known])).errors()
            if self.by_rank:
                has_tipped = self._hangs_on(source, indices, [index.errors() != 0 for index in indices])
                largest = max(finite_magnitudes(each).max(initial=0) for each in (source.value, source.strayed()))
                error = np.where(has_tipped & (np.abs(error) < largest), largest, error)
            is_unknown = self._hangs_on(source, indices, [~np.isfinite(index.errors()) for index in indices])
            return Sample(value, np.where(is_unknown, np.nan, error))
        except IndexError:
            return Sample(value, np.full(value.shape, np.nan))

    def _hangs_on(self, source: Sample, indices: Sequence[Sample], marks: Sequence[Array]) -> Array:
        """Which results come from another place if the marked indices are changed."""
        if not any(mark.any() for mark in marks):
            return np.zeros((), bool)
        places, given = flat_places(source.value.shape), [index.value for index in indices]
        changed = [np.where(mark, np.where(at > 0, 0, at + 1), at) for at, mark in zip(given, marks, strict=True)]
        return np.asarray(self._read(places, changed) != self._read(places, given))


class Scattered(_Indexing):
    """The first operand, with the second at indices that the others hold.

    Runs would miss some candidates of an index that tips. So its row is left to the worst case, which tries them all.
    """

    def exact(self, *values: Array) -> Array:
        whole = np.array(values[0], order="C")
        whole.reshape(-1)[self._read(flat_places(whole.shape), values[2:])] = values[1]
        return whole

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        (old, new), indices = operands[:2], _Indices(operands[2:])
        written = moved(lambda *arrays: self.exact(*arrays, *indices.values), old, new)
        if indices.are_certain:
            return written
        try:
            return self._with_candidates(written.span(), old.span(), new.span(), indices)
        except IndexError:
            return anything(written.value)

    def _with_candidates(self, written: Span, old: Span, new: Span, indices: _Indices) -> Span:
        places = flat_places(old.value.shape)
        targets, is_vacated = self._read(places, indices.values), np.zeros(places.shape, bool)
        new = moved(lambda array: np.full(targets.shape, array), new).span()
        low, high, may_be_nan = written.low.copy(), written.high.copy(), written.may_be_nan.copy()
        for number in range(count := indices.count(targets.size)):
            reached = self._read(places, indices.candidate(number))
            is_vacated.flat[targets[reached != targets]] = True
            np.fmin.at(low.reshape(-1), reached, new.low)
            np.fmax.at(high.reshape(-1), reached, new.high)
            np.logical_or.at(may_be_nan.reshape(-1), reached, new.may_be_nan)
        result = Span(written.value, low, high, may_be_nan | (is_vacated & old.may_be_nan))
        if (reached != self._read(places, indices.candidate(count))).any():
            return anything(written.value)
        return result.including(old.low, old.high, is_vacated)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        old, new, *indices = (operand.about_exact() for operand in operands)
        written = moved_sample(lambda *arrays: self.exact(*arrays, *(index.value for index in indices)), old, new)
        if are_quiet(indices):
            return written
        places = flat_places(old.value.shape)
        first, last = (
            self._read(places, [np.where(at.errors() != 0, end, at.value) for at in indices]) for end in (0, -1)
        )
        starts, ends = (np.bincount(each[first != last], minlength=places.size + 1) for each in (first, last + 1))
        is_in_reach = np.cumsum(starts - ends)[places] > 0
        return Sample(written.value, np.where(is_in_reach, np.nan, written.errors()))
