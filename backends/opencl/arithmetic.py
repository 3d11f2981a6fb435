"""The liberties that OpenCL's specification gives one build of a kernel."""

from collections.abc import Collection

import pyopencl as cl

from kerncheck.framework.model.arithmetic import Arithmetic

_UNSAFE = Arithmetic.RELAXED | Arithmetic.FLUSHES_HALVES
_OPTIONS = {
    "-cl-denorms-are-zero": Arithmetic.FLUSHES_HALVES,
    "-cl-unsafe-math-optimizations": _UNSAFE,
    "-cl-finite-math-only": Arithmetic.FINITE_ONLY,
    "-cl-fast-relaxed-math": _UNSAFE | Arithmetic.FINITE_ONLY,
}
# The accuracy of a native function is up to the device, so it is held to the table for unsafe optimisations.
_NATIVE = {
    **dict.fromkeys(["exp", "exp2", "exp10"], Arithmetic.FAST_EXP),
    **dict.fromkeys(["log", "log2", "log10"], Arithmetic.FAST_LOG),
    **dict.fromkeys(["sin", "cos", "tan"], Arithmetic.FAST_TRIG),
    **dict.fromkeys(["divide", "recip", "sqrt", "rsqrt"], Arithmetic.FOUR_ULPS),
    "powr": Arithmetic.FAST_LOG | Arithmetic.FAST_POW,
}
_BUILT_INS = {f"native_{name}": liberty for name, liberty in _NATIVE.items()} | {
    f"half_{name}": liberty | Arithmetic.TEN_BITS for name, liberty in _NATIVE.items()
}
_POWERS = "pow", "pown", "powr", "rootn"


def arithmetic_of(device: cl.Device, flags: Collection[str], words: Collection[str]) -> Arithmetic:
    """`words` are the names in the kernel's source."""
    found = Arithmetic.STRICT
    for table, used in (_OPTIONS, flags), (_BUILT_INS, words):
        for name, liberty in table.items():
            if name in used:
                found |= liberty
    if Arithmetic.RELAXED in found and any(name in words for name in _POWERS):
        found |= Arithmetic.FAST_POW
    if device.profile == "EMBEDDED_PROFILE":
        found |= Arithmetic.FOUR_ULPS
    if not device.single_fp_config & cl.device_fp_config.ROUND_TO_NEAREST:
        found |= Arithmetic.TRUNCATES
    if "cl_khr_fp16" in device.extensions and not device.half_fp_config & cl.device_fp_config.ROUND_TO_NEAREST:
        found |= Arithmetic.TRUNCATES_HALVES
    return found
