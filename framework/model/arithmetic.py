"""What a launch's API, build and source allow its arithmetic, beyond OpenCL's full profile."""

from enum import Flag, auto

from .errors import UsageError


class Arithmetic(Flag):
    """A set of liberties. checks/tracking/liberties.py has the errors of those that concern built-in functions."""

    STRICT = 0

    EXP_BY_EXP2 = auto()  # CUDA's `__expf`, and Triton's `tl.exp`
    CUDA_TRIG = auto()
    CUDA_TANH = auto()
    FAST_EXP = auto()  # these four as in OpenCL's relaxed table, each with the functions that may be derived from it
    FAST_LOG = auto()
    FAST_TRIG = auto()
    FAST_POW = auto()
    FAST_OTHERS = auto()  # the rest of that table
    ROUGH_EXP = auto()  # these six are right to 10 bits, as OpenCL's `half_exp` and its kin
    ROUGH_LOG = auto()
    ROUGH_TRIG = auto()
    ROUGH_ROOTS = auto()
    ROUGH_ERF = auto()
    ROUGH_DIVISION = auto()
    ROUGH_ARCS = auto()  # GLSL leaves `asin` and `acos` undefined, and drivers have an absolute error there
    FOUR_ULPS = auto()  # OpenCL's embedded profile, and the vector functions of C libraries

    TRUNCATES = auto()  # any step may round towards zero
    TRUNCATES_HALF_STEPS = auto()  # so may one in F16
    TRUNCATES_HALVES = auto()  # so may a conversion to F16
    FLUSHES_HALVES = auto()  # which may also flush a subnormal
    NO_NANS = auto()  # where a NaN is due, anything may come
    NO_INFINITIES = auto()
    MEDIUMP = auto()  # it may compute in F16

    RELAXED = FAST_EXP | FAST_LOG | FAST_TRIG | FAST_OTHERS
    ROUGH_FUNCTIONS = ROUGH_EXP | ROUGH_LOG | ROUGH_TRIG | ROUGH_ROOTS | ROUGH_ERF
    FINITE_ONLY = NO_NANS | NO_INFINITIES
    HALF_IMAGE = TRUNCATES_HALVES | FLUSHES_HALVES
    GLSL = RELAXED | ROUGH_ARCS | FOUR_ULPS | TRUNCATES | HALF_IMAGE | NO_NANS
    UNSEEN = EXP_BY_EXP2  # of code that kerncheck cannot read. It is how GPU libraries compute `exp`

    def overruled_by(self, math: "Arithmetic") -> "Arithmetic":
        """`math=` says nothing about the types that a launch computes and stores in."""
        return math | (self & (Arithmetic.HALF_IMAGE | Arithmetic.MEDIUMP))


_MATHS = {
    "strict": Arithmetic.STRICT,
    "fast": Arithmetic.RELAXED | Arithmetic.FAST_POW | Arithmetic.ROUGH_FUNCTIONS | Arithmetic.ROUGH_DIVISION,
    "glsl": Arithmetic.GLSL | Arithmetic.FAST_POW,
}


def math_named(name: object) -> Arithmetic:
    """What `math=` stands for. Raises UsageError."""
    if not (isinstance(name, str) and name in _MATHS):
        raise UsageError(f"math says how exact the kernel's functions are: {', '.join(_MATHS)}. Got {name!r}.")
    return _MATHS[name]
