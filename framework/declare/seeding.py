"""Seed the global generators of `random`, NumPy and PyTorch, so that a case which draws from them can be rerun.

None of them is imported for this. One that is not there yet is seeded as soon as its import ends.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

IMPORT_SEED = 0  # for a user's file. Not the run's: one import serves several seeds, and no case may depend on them
_WORD = 2**32


def _seed_torch(torch: ModuleType, seed: int) -> None:
    """`torch.manual_seed` would take longer than a small case, most of it for devices that this build lacks."""
    torch.default_generator.manual_seed(seed)
    if torch.backends.cuda.is_built():
        torch.cuda.manual_seed_all(seed)  # this starts no GPU


# All three are Mersenne Twisters, and on the same seed NumPy and PyTorch would draw the same bits.
_SEEDERS: dict[str, Callable[[ModuleType, int], object]] = {
    "random": lambda random, seed: random.seed(seed),
    "numpy.random": lambda random, seed: random.seed((seed + 1) % _WORD),
    "torch": _seed_torch,
}

_seed = 0  # the latest


def seed_generators(seed: int) -> None:
    """Seed those that are imported, and any that is imported later."""
    global _seed
    _seed = seed % _WORD
    for name, seeder in _SEEDERS.items():
        if module := sys.modules.get(name):
            seeder(module, _seed)


def seed_after_import(spec: ModuleSpec) -> None:
    """If this module has a global generator, have its loader seed that."""
    if not (spec.loader and (seeder := _SEEDERS.get(spec.name))):
        return
    load = spec.loader.exec_module

    def load_and_seed(module: ModuleType) -> None:
        load(module)
        if module.__name__ == spec.name:  # a loader may serve other modules too
            seeder(module, _seed)

    spec.loader.exec_module = load_and_seed  # type: ignore[method-assign]
