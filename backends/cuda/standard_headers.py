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
_BY_C_NAME = {
    "assert": "",  # these are built in
    "stdio": "",
    "stdlib": "",
    "string": "",
    "stddef": "namespace std { using ::size_t; using ::ptrdiff_t; }\n",
    "float": "#include <cuda/std/cfloat>\n",
    "limits": "#include <cuda/std/climits>\n",
    "math": _MATH,
    "stdint": _STDINT,
}
HEADERS = {
    spelling: f"#pragma once\n{text}" for name, text in _BY_C_NAME.items() for spelling in (f"{name}.h", f"c{name}")
}
