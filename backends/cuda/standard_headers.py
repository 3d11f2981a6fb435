"""NVRTC has none of the host's headers, yet most kernels that nvcc builds include a few."""

# nvcc includes these unasked.
PRELUDE = """#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)
"""

_MATH = """#define HUGE_VALF INFINITY
#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
"""
_INTEGERS = [f"{sign}int{width}_t" for sign in ("", "u") for width in (8, 16, 32, 64, "ptr")]
_STDINT = "#include <cuda/std/cstdint>\n" + "".join(
    f"using cuda::std::{name}; namespace std {{ using ::{name}; }}\n" for name in _INTEGERS
)
_MATH_FUNCTIONS = """
abs acos asin atan atan2 cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs floor fma fmax fmin fmod frexp hypot
isfinite isinf isnan ldexp lgamma log log10 log1p log2 lrint lround nearbyint pow rint round signbit sin sinh sqrt tan
tanh tgamma trunc
"""
# Only later releases of cuda/std/cfloat have them.
_FLOAT_LIMITS = {
    "FLT_MAX": "0x1.fffffep127f",
    "FLT_MIN": "0x1p-126f",
    "FLT_EPSILON": "0x1p-23f",
    "FLT_MANT_DIG": "24",
    "DBL_MAX": "0x1.fffffffffffffp1023",
    "DBL_MIN": "0x1p-1022",
    "DBL_EPSILON": "0x1p-52",
    "DBL_MANT_DIG": "53",
}


def _in_std(names: str) -> str:
    return "".join(f"namespace std {{ using ::{name}; }}\n" for name in names.split())


def _defaults(macros: dict[str, str]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in macros.items())


_BY_C_NAME = {
    "assert": "",  # these are built in
    "stdio": _in_std("printf"),
    "stdlib": _in_std("abs"),
    "string": _in_std("memcpy memset"),
    "stddef": _in_std("size_t ptrdiff_t"),
    "float": "#include <cuda/std/cfloat>\n" + _defaults(_FLOAT_LIMITS),
    "limits": "#include <cuda/std/climits>\n",
    "math": _MATH + _in_std(_MATH_FUNCTIONS),
    "stdint": _STDINT,
}
HEADERS = {
    spelling: f"#pragma once\n{text}" for name, text in _BY_C_NAME.items() for spelling in (f"{name}.h", f"c{name}")
}
# The real one is all host code.
HEADERS["cuda.h"] = """#include <stdint.h>
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
"""
