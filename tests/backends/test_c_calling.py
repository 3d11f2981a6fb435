"""C and C++ as other people write them."""

import subprocess

import numpy as np
import pytest

from kerncheck.backends.cpu import Kernel, backend, inout, output
from kerncheck.framework import UsageError
from kerncheck.framework.case.launch_context import LaunchContext

X = np.arange(8, dtype=np.float32)
CPP = """
#include <algorithm>
extern "C" void elsewhere();
void unrelated() { LACKING }
namespace ops {
static int calls;
struct Table { static float last(const float *x, int n); };
float Table::last(const float *x, int n) { return x[n - 1] + calls; }
void count() { calls++; }
template <class T, int N>
T top(const T *values, T least) { return std::max(least, *std::max_element(values, values + N)); }
float first(const float *floats) { return *floats; }
int first(const int *integers, const int &shift) { return *integers + shift; }
namespace { float hidden(float number) { return -number; } }
}
"""


def function(text, name="k", **options):
    return Kernel.from_source(text, name, **options)


@pytest.fixture
def cpp(project):
    path = project.write(CPP, "ops.cpp")
    return lambda name, lacking="": Kernel(path, name, defines={"LACKING": lacking})


def test_signatures_come_from_the_compiler():
    backend.require_device()
    text = """
        #include <stdint.h>
        typedef float real; typedef const real *Input; typedef float Four __attribute__((vector_size(16)));
        #define MORE , void *const e
        int k(const float *restrict a, __attribute__((unused)) unsigned long b, int16_t c[], real d MORE,
              Input f, float (*g)[2], Four *h, const char *i, const float **j) { return 0; }
    """
    parameters = function(text)._builder.program({}, LaunchContext()).parameters
    assert [(each.name, each.kind, each.element, each.read_only, each.over_aligned) for each in parameters] == [
        ("a", "buffer", "float32", True, False),
        ("b", "value", "uint64", False, False),
        ("c", "buffer", "int16", False, False),
        ("d", "value", "float32", False, False),
        ("e", "buffer", None, False, False),
        ("f", "buffer", "float32", True, False),
        ("g", "buffer", "float32", False, False),
        ("h", "buffer", "float32", False, True),
        ("i", "buffer", None, True, False),
        ("j", "table", "float32", True, False),
    ]


def test_typedefs_and_structs_by_value_and_results():
    text = """
        typedef double wide; typedef struct { float a; double b; } Pair; struct Box { int sides[3]; Pair pair; };
        Pair k(wide x, Pair pair, struct Box box) { return (Pair){x + pair.a, pair.b + box.sides[2] + box.pair.b}; }
        short narrow(const float *x) { return x ? *x : -1; }
    """
    for pair in (1, 2), {"b": 2, "a": 1}, np.array((1, 2), [("a", "f4"), ("b", "f8")])[()]:
        assert function(text)(np.float32(3), pair, ([0, 0, 10], (0, 100))).item() == (4, 112)
    assert repr(function(text, "narrow")(X[5:])) == "np.int16(5)"
    assert function(text, "narrow")(None) == -1
    with pytest.raises(UsageError, match="needs a dictionary or a tuple of a, b, and got 1"):
        function(text)(0, 1, 2)
    assert function(text)(0, (0, 0), {"sides": np.int32([0, 0, 1]), "pair": {"a": 0, "b": 2}})["b"] == 3
    for sides, message in ([5], "needs an array of shape"), ([0, 0, 2.9], "needs one integer"):
        with pytest.raises(UsageError, match=f"in `sides` {message}"):
            function(text)(0, (0, 0), (sides, (0, 0)))


def test_numpy_scalars_stand_for_handles_and_for_wrapped_bits():
    text = """
        typedef struct Context { int n; } *Handle; typedef struct { unsigned short bits; } Wrapped;
        typedef unsigned short Bits;
        Handle make(void) { static struct Context context = {7}; return &context; }
        int k(Handle handle, Wrapped wrapped, Bits bits) { return handle->n + wrapped.bits + bits; }
    """
    assert function(text)(function(text, "make")(), np.uint16(2), np.float16(1)) == 7 + 2 + 0x3C00


def test_unsigned_enumerations_and_a_range_that_is_given():
    text = "enum class E : unsigned char { A = 200 }; E k(E e, int begin, int end) { return E(int(e) + end - begin); }"
    assert function(text, options=["-std=c++17"])(200, 1, end=4) == 203


@pytest.mark.parametrize("members", ["float *p;", "int a : 3;", "char a; int b __attribute__((packed));"])
def test_a_struct_that_cannot_be_passed_is_refused(members):
    with pytest.raises(UsageError, match="`S s` cannot be passed by value"):
        function(f"struct S {{ {members} }}; void k(struct S s) {{}}")(0)


def test_a_pointer_s_typedef_takes_any_array_but_another_float():
    first = function("typedef float real; typedef unsigned short fp16; real k(const real *x, fp16 *h) { return *x; }")
    assert first(X[1:].view(np.uint8), X.astype(np.float16)) == 1
    with pytest.raises(UsageError, match="needs float32 elements"):
        first(X.astype(np.float64), X)


@pytest.mark.parametrize("lacking", ["", "elsewhere();"])
def test_cpp_functions_of_every_kind(cpp, lacking):
    assert cpp("ops::Table::last", lacking)(X, 8) == 7
    assert cpp("ops::top<float, 3>", lacking)(values=X, least=0) == 2
    assert cpp("ops::first(const float *)", lacking)(floats=X[4:]) == 4
    assert cpp("ops::first(const int *, const int &)", lacking)(np.int32([1]), shift=np.int32([2])) == 3
    assert cpp("ops::hidden", lacking)(number=2) == -2


def test_the_functions_of_a_cpp_file_share_its_variables(cpp):
    cpp("count")()
    assert cpp("last")(X, 1) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ops::first", r"Write one of these: .*ops::first\(const float\*\)"),
        ("ops::first(double)", r"The nearest are ops::first\(const"),
        ("cuont", "no function of that name. The nearest are .*ops::count"),
        ("ops::top<float>", "error"),
        ("unrelated", "undefined symbol: elsewhere"),
    ],
)
def test_a_name_that_gives_no_function_is_explained(cpp, name, message):
    with pytest.raises(UsageError, match=message):
        cpp(name, "elsewhere();")()


def test_several_files_are_compiled_apart_and_linked(project):
    texts = {
        "common.h": "#define ONE 1",
        "a.c": "static int own(void) { return ONE; }\nstatic inline int inner(int class) { return class; }\n"
        "int from_c(void) { return own(); }",
        "b.cpp": 'extern "C" int from_c();\nstatic int own() { return 10 * ONE; }\n'
        "int k() { return own() + from_c(); }",
    }
    files = [project.write(text, name) for name, text in texts.items()]
    assert Kernel(files, "k", options=["-s"])() == 11
    assert Kernel(files, "inner")(5) == 5
    files[1].write_text("\n\nint broken = oops;")
    with pytest.raises(UsageError, match=r"a\.c:3.*oops"):
        Kernel(files, "k")()


GATHER = """void k(const float **rows, const float *zero, float **outputs, int count, int width) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < width; j++) outputs[i][j] = !rows[i] ? -1 : rows[i] == zero ? -2 : rows[i][j];
}"""


def test_each_pointer_of_a_table_is_guarded():
    zero, y = np.zeros(2, np.float32), output((4, 2), np.float32)
    function(GATHER)([X[6:], zero, None, X[:2]], zero, list(y), 4, 2)
    assert y.tolist() == [[6, 7], [-2, -2], [-1, -1], [0, 1]]
    with pytest.raises(AssertionError, match=r"wrote past the end of `outputs\[1\]`"):
        function(GATHER)([X, X], zero, [inout(X), y[0]], 2, 3)
    with pytest.raises(UsageError, match="needs a list of arrays, and got ndarray"):
        function(GATHER)(X.reshape(2, 4), zero, [y[0]], 1, 2)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_function_of_a_built_library(tmp_path, language):
    source = "float fill(float *y, unsigned long n, float a) { while (n) y[--n] = a; return -a; }"
    library = tmp_path / "libfill.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-s", "-x", language, "-", "-o", library], input=source, text=True, check=True
    )
    fill = Kernel.from_library(library, "typedef float real; real fill(real *y, size_t n, real value);")
    y = output(2, np.float32)
    assert (fill(y, value=3, n=2), y.tolist()) == (-3, [3, 3])
    with pytest.raises(AssertionError, match="The kernel fill wrote past the end of `y`"):
        fill(y, 3, 0)


@pytest.mark.parametrize(
    ("library", "prototype", "message"),
    [
        ("libm.so.6", "float absent(float x)", "undefined symbol: absent"),
        ("libm.so.6", "real cbrtf(real x)", "<prototype>:1.*real"),
        ("libm.so.6", "cbrtf", "whole prototype"),
        ("build/libm.so.6", "float cbrtf(float)", "No such file"),
    ],
)
def test_a_system_library_and_its_errors(library, prototype, message):
    assert Kernel.from_library("libm.so.6", "float cbrtf(float)")(8) == 2
    with pytest.raises(UsageError, match=message):
        Kernel.from_library(library, prototype)(8)


def build_libraries(folder, value, *linking):
    """libapi.so needs libcore.so, which has the value."""
    for name, text, options in (
        ("core", f"int core(void) {{ return {value}; }}", []),
        ("api", "int core(void); int api(void) { return core(); }", ["-L.", "-lcore", *linking]),
    ):
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", f"lib{name}.so", *options]
        subprocess.run(command, input=text, text=True, check=True, cwd=folder)


PREBUILT = 'Kernel.from_library("lib/libapi.so", "int api(void)")'
LINKED = """Kernel.from_source("int api(void); int k(void) { return api(); }", "k",
    options=["-Llib", "-lapi", "-Wl,-rpath,lib"])"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "linking", "env"),
    [
        (PREBUILT, ["-Wl,-rpath,$ORIGIN"], {}),
        (PREBUILT, ["-Wl,-rpath,$ORIGIN,--disable-new-dtags"], {}),
        (PREBUILT.replace("lib/", ""), [], {"LD_LIBRARY_PATH": "lib"}),
        (LINKED, ["-Wl,-rpath,$ORIGIN"], {}),
    ],
    ids=["runpath", "rpath", "variable", "linked"],
)
def test_resume_notices_a_library_that_another_needs(project, kernel, linking, env):
    project.write(f"from kerncheck.backends.cpu import Kernel\nk = {kernel}\ntest_case('T')(lambda: expect(k() == 2))")
    (folder := project.folder / "lib").mkdir()
    build_libraries(folder, 2, *linking)
    assert project.cli("run", "suite.py", env=env).returncode == 0
    assert project.cli("run", "suite.py", "--resume", env=env).returncode == 0
    build_libraries(folder, 3, *linking)
    run = project.cli("run", "suite.py", "--resume", env=env)
    assert (run.returncode, "lib/libcore.so has changed" in run.stdout) == (2, True), run.stdout


@pytest.mark.parametrize("size", [10, 100, 5000, 12000])
@pytest.mark.parametrize("name", ["libapi.so", "libcore.so"])
def test_a_library_that_is_cut_short_is_named(tmp_path, name, size):
    build_libraries(tmp_path, 2, "-Wl,-rpath,$ORIGIN")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:size])
    with pytest.raises(UsageError, match=f"{name} is cut short or damaged"):
        Kernel.from_library(tmp_path / "libapi.so", "int api(void)")()


SANITIZED = """#include <assert.h>
static int calls;
int k(const float *x, float **y, int fault) {
    float own[2] = {1, 2};
    if (fault == 1) { float dropped = x[8]; }
    if (fault == 2) y[0][0] = own[fault + calls - calls];
    if (fault == 3) calls = fault * 1000000000;
    if (fault == 4) y[0][-1] = 0;
    assert(fault != 5);
    y[0][0] = x[7];
#ifdef __cplusplus
    try { throw 1; } catch (int) {}
#endif
    return ++calls;
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".c", ".cpp"])
def test_the_compiler_s_sanitizers_name_the_fault_and_its_line(project, suffix):
    project.write(SANITIZED, f"k{suffix}")
    project.write(f"""
        from kerncheck.backends.cpu import Kernel, output
        kernel = Kernel("k{suffix}", "k")

        @test_case("T", dataset=make("Fault", [0, 1, 1, 2, 3, 4, 5, 0]))
        def _(fault):
            y = output(1, np.float32)
            first = kernel(np.arange(8, dtype=np.float32), [y], fault)
            expect_equal(kernel(np.ones(8, np.float32), [output(1, np.float32)], 0), first + 1)
            validate(y, np.float32([7]))
    """)
    run = project.cli("run", "suite.py", "--sanitize", "--strict")
    assert "Oclgrind" not in run.stdout
    texts = [
        " ".join(f"{each['where']} {each['text']}" for each in case.get("failures", [])) for case in project.stored()[1]
    ]
    past_the_end = 5, "an out-of-bounds read.\n4 byte(s) at byte 32 of `x`, which has 32."
    expected = [past_the_end, past_the_end, (6, "index 2 out of bounds"), (7, "signed integer overflow")]
    expected += [(8, "at byte -4 of `y[0]`"), (9, "fault != 5")]
    assert (texts[0], texts[-1]) == ("", "")
    for text, (line, words) in zip(texts[1:-1], expected, strict=True):
        assert text.startswith(f"k{suffix}:{line} ")
        assert words in text


def test_the_sanitizer_places_a_fault_in_generated_source_and_spoils_an_unset_local(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel

        @test_case("T", dataset=make("Body", ["return x[1];", "float sum; return sum += *x;", "return *x;"]))
        def _(body):
            kernel = Kernel.from_source(f"float k(float *x) {{\\n{body} }}", "k")
            expect(abs(kernel(np.float32([1])) - 1) < 1e30)
    """)
    project.cli("run", "suite.py", "--sanitize")
    stray, unset, right = project.stored()[1]
    assert stray["failures"][0]["where"] == "suite.py:k:2"
    assert (unset["status"], right["status"]) == ("FAILED", "SUCCESS")
