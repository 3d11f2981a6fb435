"""Search for the conditions that are true of failing rows and of no passing one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .conditions import Flags

_MOST_TERMS = 4
_MOST_RULES = 6
_BEAM = 16

Bits = NDArray[np.uint64]


@dataclass(frozen=True)
class Rule:
    terms: tuple[str, ...]  # all are true together
    covered: Flags  # among the failures


class Separator:
    def __init__(self, conditions: Iterable[tuple[int, str, Flags]], failed: Flags) -> None:
        self._failures, self._passes = int(failed.sum()), int((~failed).sum())
        distinct: dict[bytes, tuple[str, Bits, Bits]] = {}
        packed = [(rank, text, _packed(rows[failed]), _packed(rows[~failed])) for rank, text, rows in conditions]
        for _, text, on_failures, on_passes in sorted(packed, key=lambda condition: condition[0]):
            if on_failures.any() and _count(on_passes) < self._passes:
                distinct.setdefault(on_failures.tobytes() + on_passes.tobytes(), (text, on_failures, on_passes))
        self._texts = [text for text, _, _ in distinct.values()]
        self._on_failures = np.array([bits for _, bits, _ in distinct.values()])
        self._on_passes = np.array([bits for _, _, bits in distinct.values()])

    def rules(self) -> list[Rule]:
        """The broadest first. Those that could as well be chance are left out, so some failures may have none."""
        left = _packed(np.ones(self._failures, bool))
        found: list[tuple[tuple[int, ...], Bits, bool]] = []
        while self._texts and left.any() and len(found) < _MOST_RULES and (terms := self._broadest(left)):
            covered = np.bitwise_and.reduce(self._on_failures[list(terms)])
            found.append((terms, covered, self._is_beyond_chance(len(terms), _count(covered & left), _count(left))))
            left &= ~covered
        # A short account of all the failures is worth telling even in a table too small to rule out chance.
        is_short = not left.any() and sum(len(terms) for terms, _, _ in found) <= max(self._failures / 2, 1)
        is_one_rule = not left.any() and len(found) == 1 and self._failures > 1
        return [
            Rule(tuple(self._texts[term] for term in terms), self._unpacked(covered))
            for terms, covered, is_beyond_chance in found
            if is_short or is_one_rule or is_beyond_chance
        ]

    def shared(self, failures: Flags) -> tuple[str, int] | None:
        """What all these failures have, as far as it is unlikely to be chance, and how many passes have it too."""
        wanted = _packed(failures)
        holding = [term for term in range(len(self._texts)) if not (wanted & ~self._on_failures[term]).any()]
        count, passes = _count(wanted), _packed(np.ones(self._passes, bool))
        terms: list[int] = []
        for _ in range(_MOST_TERMS if holding else 0):
            term = min(holding, key=lambda term: _count(self._on_passes[term] & passes))
            fewer = self._on_passes[term] & passes
            chance = ((count + _count(fewer)) / (count + _count(passes))) ** count
            if not fewer.any() or chance * len(self._texts) > 0.25:
                break
            passes, terms = fewer, [*terms, term]
        return (" and ".join(self._texts[term] for term in sorted(terms)), _count(passes)) if terms else None

    def _broadest(self, left: Bits) -> tuple[int, ...]:
        """A beam search for the rule that covers most of `left`. Of equals, the shorter and simpler wins."""
        best: tuple[int, ...] = ()
        most, base_rate = 0, _count(left) / (_count(left) + self._passes)
        beam: list[tuple[tuple[int, ...], Bits, Bits]] = [((), left, _packed(np.ones(self._passes, bool)))]
        for _ in range(_MOST_TERMS):
            pure, promising = [], {}
            for terms, failures, passes in beam:
                caught = np.bitwise_count(self._on_failures & failures).sum(1).tolist()
                spared = np.bitwise_count(self._on_passes & passes).sum(1).tolist()
                for term, (hits, misses) in enumerate(zip(caught, spared, strict=True)):
                    if hits > most and term not in terms:
                        longer = tuple(sorted((*terms, term)))
                        if misses:
                            promising[longer] = hits, hits * math.log(hits / (hits + misses) / base_rate)
                        else:
                            pure.append((-hits, sum(longer), longer))
            if pure:
                most, best = -min(pure)[0], min(pure)[2]
            ranked = sorted((-gain, terms) for terms, (hits, gain) in promising.items() if hits > most)
            beam = [
                (
                    terms,
                    np.bitwise_and.reduce(self._on_failures[list(terms)]) & left,
                    np.bitwise_and.reduce(self._on_passes[list(terms)]),
                )
                for _, terms in ranked[:_BEAM]
            ]
        return best

    def _is_beyond_chance(self, terms: int, covered: int, failures: int) -> bool:
        """Were the failures scattered at random, would any rule of this length cover so many and no pass?"""
        log_chance = covered * math.log(failures / (failures + self._passes))
        return covered > 2 and log_chance + terms * math.log(len(self._texts)) < math.log(0.01)

    def _unpacked(self, bits: Bits) -> Flags:
        return np.unpackbits(bits.view(np.uint8), count=self._failures).astype(bool)


def _packed(flags: Flags) -> Bits:
    return np.packbits(np.concatenate([flags, np.zeros(-len(flags) % 64, bool)])).view(np.uint64)


def _count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum())
