"""Substitutes for the host's headers. NVRTC has none of them, yet most kernels that nvcc builds include a few.

NVRTC has the C library's functions built in, so those headers only add macros, and the names in `std`. The C++
library is CUDA's own `cuda::std`, which a header of the usual name opens to `std`. Our own names are reserved ones,
which no macro of a user has.
"""

_INFINITY = "__builtin_bit_cast(float, 0x7F800000)"  # unlike __int_as_float, it is a constant expression
_NUMBERS = {
    "M_E": "2.71828182845904523536",
    "M_LOG2E": "1.44269504088896340736",
    "M_LOG10E": "0.43429448190325182765",
    "M_LN2": "0.69314718055994530942",
    "M_LN10": "2.30258509299404568402",
    "M_PI": "3.14159265358979323846",
    "M_PI_2": "1.57079632679489661923",
    "M_PI_4": "0.78539816339744830962",
    "M_1_PI": "0.31830988618379067154",
    "M_2_PI": "0.63661977236758134308",
    "M_2_SQRTPI": "1.12837916709551257390",
    "M_SQRT2": "1.41421356237309504880",
    "M_SQRT1_2": "0.70710678118654752440",
}
_MATH_MACROS = {
    "INFINITY": _INFINITY,
    "NAN": "__builtin_bit_cast(float, 0x7FC00000)",
    "HUGE_VALF": _INFINITY,
    "HUGE_VAL": f"double({_INFINITY})",
    "MAXFLOAT": "0x1.fffffep127f",
    **_NUMBERS,
    **{f"{name}f": f"{value}f" for name, value in _NUMBERS.items()},
}
_OF_ONE_REAL = """
acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor ilogb lgamma llrint llround log
log10 log1p log2 logb lrint lround nearbyint rint round sin sinh sqrt tan tanh tgamma trunc
"""
_OF_TWO_REALS = "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"
_MATH_FUNCTIONS = f"{_OF_ONE_REAL} {_OF_TWO_REALS} fma frexp ldexp modf nan remquo scalbln scalbn"
_CLASSES = {"FP_NAN": "0", "FP_INFINITE": "1", "FP_ZERO": "2", "FP_SUBNORMAL": "3", "FP_NORMAL": "4"}
_CLASSIFYING = """template <class _Real> __device__ int fpclassify(_Real __x)
{
    _Real __least = sizeof(_Real) == 4 ? 0x1p-126 : 0x1p-1022;
    if (!isfinite(__x))
        return isnan(__x) ? FP_NAN : FP_INFINITE;
    return __x == 0 ? FP_ZERO : fabs(__x) < __least ? FP_SUBNORMAL : FP_NORMAL;
}
template <class _Real> __device__ bool isnormal(_Real __x) { return ::fpclassify(__x) == FP_NORMAL; }
"""
# Only later releases of cuda/std/cfloat have them.
_FLOAT_LIMITS = {
    "FLT_MAX": "0x1.fffffep127f",
    "FLT_MIN": "0x1p-126f",
    "FLT_TRUE_MIN": "0x1p-149f",
    "FLT_EPSILON": "0x1p-23f",
    "FLT_MANT_DIG": "24",
    "FLT_MAX_EXP": "128",
    "FLT_MIN_EXP": "(-125)",
    "DBL_MAX": "0x1.fffffffffffffp1023",
    "DBL_MIN": "0x1p-1022",
    "DBL_TRUE_MIN": "0x1p-1074",
    "DBL_EPSILON": "0x1p-52",
    "DBL_MANT_DIG": "53",
    "DBL_MAX_EXP": "1024",
    "DBL_MIN_EXP": "(-1021)",
}
_INTEGERS = [
    f"{sign}int{width}_t"
    for sign in ("", "u")
    for width in ("ptr", "max", *(f"{kind}{bits}" for kind in ("", "_least", "_fast") for bits in (8, 16, 32, 64)))
]
_CPP_LIBRARY = """
array bit bitset complex concepts functional initializer_list iterator limits numbers numeric optional ratio span tuple
type_traits utility variant
"""


def _in_std(names: str) -> str:
    return "".join(f"namespace std {{ using ::{name}; }}\n" for name in names.split())


def _defaults(macros: dict[str, str]) -> str:
    return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in macros.items())


def _opened(header: str) -> str:
    return f"#include <cuda/std/{header}>\nnamespace std {{ using namespace ::cuda::std; }}\n"


def _promotions() -> str:
    """Overloads that compute `sqrt(n)` and `pow(2, x)` in double, as C++ does. NVRTC cannot choose among its own."""
    integers = [f"{sign} {size}" for sign in ("signed", "unsigned") for size in ("char", "short", "int", "long")]
    numbers = [*integers, "long long", "unsigned long long", "float", "double"]
    first, second = (f"class _{name}, class _{name}Real = typename __promoted<_{name}>::__type" for name in "XY")
    lines = [
        "template <class> struct __promoted;",
        *(f"template <> struct __promoted<{each}> {{ typedef double __type; }};" for each in numbers),
        *(
            f"template <{first}> __device__ auto {name}(_X __x) -> decltype({name}(_XReal())) "
            f"{{ return {name}(_XReal(__x)); }}"
            for name in _OF_ONE_REAL.split()
        ),
        *(
            f"template <{first}, {second}> __device__ double {name}(_X __x, _Y __y) "
            f"{{ return {name}(_XReal(__x), _YReal(__y)); }}"
            for name in _OF_TWO_REALS.split()
        ),
    ]
    return "".join(f"{line}\n" for line in lines)


# What nvcc includes unasked.
PRELUDE = (
    _defaults(_MATH_MACROS)
    + _promotions()
    + _in_std(f"{_MATH_FUNCTIONS} abs isfinite isinf isnan signbit size_t ptrdiff_t")
    + _in_std(" ".join(f"{name}f" for name in _MATH_FUNCTIONS.split()))
    + "#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))\n"
    + "typedef unsigned short ushort; typedef unsigned int uint;\n"
)

_BY_C_NAME = {
    "assert": "",
    "stdio": _in_std("printf"),
    "stdlib": _in_std("labs llabs malloc free"),
    "string": _in_std("memcpy memset"),
    "stddef": "namespace std { typedef decltype(nullptr) nullptr_t; }\n",
    "float": "#include <cuda/std/cfloat>\n" + _defaults(_FLOAT_LIMITS),
    "limits": "#include <cuda/std/climits>\n",
    "math": _defaults(_CLASSES) + _CLASSIFYING + _in_std("fpclassify isnormal"),
    "stdint": "#include <cuda/std/cstdint>\n"
    + "".join(f"using cuda::std::{name};\n" for name in _INTEGERS)
    + _in_std(" ".join(_INTEGERS)),
    "inttypes": "#include <stdint.h>\n",
    "stdbool": "",
}
_TEXTS = {
    **{f"{name}.h": text for name, text in _BY_C_NAME.items()},
    **{f"c{name}": f"#include <{name}.h>\n" for name in _BY_C_NAME},
    **{name: _opened(name) for name in _CPP_LIBRARY.split()},
    # In CUDA 13.0 it is not yet public.
    "algorithm": "#if __has_include(<cuda/std/algorithm>)\n"
    f"{_opened('algorithm')}#else\n{_opened('__algorithm_')}#endif\n",
    # The real ones declare the driver's functions, which are host code.
    "cuda.h": """#include <stdint.h>
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr;
typedef struct CUtensorMap_st { alignas(128) cuuint64_t opaque[16]; } CUtensorMap;
""",
    "cudaTypedefs.h": "#include <cuda.h>\n",
}
HEADERS = {name: f"#pragma once\n{text}" for name, text in _TEXTS.items()}
