"""Guard columns for the images that a kernel writes.

OpenCL leaves a write outside an image undefined: one runtime drops it, and another spoils a texel or crashes. So such
an image gets a spare column for each of its sides, macros send a stray write there, and `get_image_width` hides them.
"""

# What each spare column stands for.
SIDES = [f"{where} {axis}" for axis in ("column", "row", "layer") for where in ("past its last", "before its first")]

_HEIGHT, _ORIGIN = "get_image_height(i)", "(int4)(column, 0, 0, 0)"
# For each type: its coordinates, their limits after the width, and a place in the first row.
_SHAPES = {
    "image1d_buffer_t": ("int", [], "column"),
    "image2d_t": ("int2", [_HEIGHT], "(int2)(column, 0)"),
    "image2d_array_t": ("int4", [_HEIGHT, "(int)get_image_array_size(i)"], _ORIGIN),
    "image3d_t": ("int4", [_HEIGHT, "get_image_depth(i)"], _ORIGIN),
}
_HAS_READ_WRITE = "__OPENCL_C_VERSION__ == 200 || defined(__opencl_c_read_write_images)"
_FUNCTION = "__attribute__((overloadable))"
_QUERIES = """#undef get_image_width
#undef get_image_dim
#define get_image_width(i) kerncheck_width(i)
#define get_image_dim(i) kerncheck_dim(i)
"""
# PoCL renames its built-ins with macros.
_WRITE = """#ifdef {name}
#undef {name}
#define {name}(i, p, value) _cl_{name}(i, kerncheck_place(i, p), value)
#else
#define {name}(i, p, value) {name}(i, kerncheck_place(i, p), value)
#endif
"""


def image_prelude() -> str:
    """Text for the start of a source."""
    lines = ["#ifdef cl_khr_3d_image_writes", "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable", "#endif"]
    for type_name in _SHAPES:
        can_write = "defined(cl_khr_3d_image_writes)" if type_name == "image3d_t" else "1"
        lines += [*_functions("__read_only", type_name), f"#if {can_write}", *_functions("__write_only", type_name)]
        lines += [f"#if {_HAS_READ_WRITE}", *_functions("__read_write", type_name), "#endif", "#endif"]
    writes = [_WRITE.format(name=f"write_image{suffix}") for suffix in ("f", "h", "i", "ui")]
    return "\n".join([*lines, _QUERIES, *writes])


def _functions(access: str, type_name: str) -> list[str]:
    (place, limits, in_first_row), image = _SHAPES[type_name], f"{access} {type_name} i"
    spare = 0 if access == "__read_only" else len(SIDES)
    functions = [f"int kerncheck_width({image}) {{ return get_image_width(i) - {spare}; }}"]
    if limits:
        size = "int4" if type_name == "image3d_t" else "int2"
        functions.append(f"{size} kerncheck_dim({image}) {{ {size} n = get_image_dim(i); n.x -= {spare}; return n; }}")
    if spare:
        axes = zip(("p.x" if limits else "p", "p.y", "p.z"), ["kerncheck_width(i)", *limits], strict=False)
        tests = [test for axis, limit in axes for test in (f"{axis} >= {limit}", f"{axis} < 0")]
        side = "".join(f"{test} ? {number} : " for number, test in enumerate(tests))
        functions.append(
            f"{place} kerncheck_place({image}, {place} p) {{ int side = {side} -1, column = kerncheck_width(i) + side; "
            f"return side < 0 ? p : {in_first_row}; }}"
        )
    return [f"{_FUNCTION} {function}" for function in functions]
