import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.framework.commands.mutate.mutants import apply_marks, mutants_of
from kerncheck.framework.host.preprocessing import text_map_of
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.mutation import Trace, UsedText


def mutants(text, kernel="f", defines=()):
    """With every branch of an #if kept."""
    used = UsedText("k.cl", 1, text, [region for _, region in text_map_of(text).regions])
    found = mutants_of({"build": Trace("opencl", kernel, defines, [used])})
    apply_marks(found)
    return found


def faults_of(body, kind=None):
    text = f"#include <a-1.h>\nstruct S {{ int a[2]; }};\nkernel void f(int height, global int *b) {{\n{body}\n}}"
    return {" ".join(mutant.after.split()) for mutant in mutants(text) if kind in (None, mutant.fault.kind)}


def reached(text, kernel="f", defines=()):
    return {mutant.within for mutant in mutants(text, kernel, defines) if mutant.builds}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("return a<b;", {"return a<=b;"}),
        ("return a-1;", {"return a+ 1;", "return a-2;", "return a;"}),
        ("return -0.5f, 0x1Fu;", {"return -1.5f, 0x1Fu;", "return -0.5f, 0x20u;"}),
        ("global Real *p = &a;", set()),
        ("a <<= b;", {"a >>= b;", ";"}),
        (
            "return fmin(p.x, width);",
            {"return fmax(p.x, width);", "return fmin(p.y, width);", "return fmin(p.x, height);"},
        ),
        ("return convert_char_sat(a);", {"return convert_char_sat_rte(a);", "return convert_char(a);"}),
        ("return rintf(a);", {"return roundf(a);", "return truncf(a);"}),
        ("return clamp(f(a, b), c, d);", {"return (f(a, b));"}),
        ("if (a) barrier(b); else return;", {"if (a) ; else return;", "if (a) barrier(b); else ;"}),
        ("""const char *s = "a < 1", c = '+'; /* x + 1; */ // min(x)""", set()),
        ("return std::max<T>(static_cast<A<B>>(a), b);", {"return std::min<T>(static_cast<A<B>>(a), b);"}),
        ("return a < b || c >= d;", {"return a <= b || c >= d;", "return a < b || c > d;"}),
        ("LOOP(int, i, N, { a = b; })", {"LOOP(int, i, N, { ; })"}),
    ],
)
def test_the_faults_of_a_line(line, expected):
    assert faults_of(line) == expected


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("term", "return a * b * c;", {"return b * c;", "return a * c;", "return a * b;"}),
        ("term", "return a / b - c;", {"return a - c;", "return a / b;"}),
        ("narrowing", "float s = 0;\nfor (;;) s += a[i];", {"for (;;) s = kerncheck_to_half(s + (a[i]));"}),
        ("narrowing", "float s = 0;\ns = fma(a, b, s);", {"s = kerncheck_to_half(fma(a, b, s));"}),
        ("narrowing", "double s = 0;\ns += a;", {"float s = 0;"}),
        ("narrowing", "size_t at = row * n;\nint i = n + 1;", {"int at = row * n;"}),
        ("narrowing", "int count = 0; float4 v = 0;\ncount += 2; v += a;", set()),
        ("start", "float top = -INFINITY;\ntop = fmax(top, a);", {"float top = 0.0f;"}),
        ("start", "T top = lowest();\ntop = std::max<T>(top, a);", {"T top = 0.0f;"}),
        ("start", "int top = a[0];\nif (a[i] > top) { top = a[i]; }", {"int top = 0;"}),
        ("start", "float top = 0, low = 9;\ntop = fmax(top, a); low = fmin(low, a);", set()),
    ],
)
def test_the_faults_that_people_ship(kind, body, expected):
    assert faults_of(body, kind) == expected


@given(
    st.lists(
        st.sampled_from(
            [
                *'(){};,<>-*=\n"#1 é',
                "x",
                "if",
                "clamp",
                "/*",
                "*/",
                "//",
                "#if 0\n",
                "#endif\n",
                "#define A ",
                "\\\n",
                "A",
            ]
        )
    )
)
def test_any_text_gives_mutants_that_keep_its_lines(pieces):
    text = "void f() {" + "".join(pieces)
    for mutant in mutants(text):
        planted = mutant.fault.planted_in(text)
        assert (planted != text, planted.count("\n")) == (True, text.count("\n"))


def test_a_mark_needs_a_reason_and_covers_its_kinds():
    text = "int f() {\n// equivalent mutant (constant): why\nreturn a < 1;\n"
    text += "return 2; /* Equivalent mutant: too */\nreturn 3;\n}"
    assert [mutant.reason for mutant in mutants(text)] == ["", "why", "too", ""]
    for mark in "equivalent mutant", "equivalent mutant (typo): why":
        with pytest.raises(UsageError, match=r"k\.cl:1: write"):
            mutants(f"// {mark}\nint f() {{ return 1; }}")


MACROS = """
#define relu_op(x) max(x, 0)
#define tanh_op(x) tanh(x * 2)
#define APPLY_(name, x) name##_op(x)
#define APPLY(name, x) APPLY_(name, x)
#define DEFINE(name, body) kernel void name(global float *y) { *y = body; }
#define SIZE 4
constant float table[SIZE] = {1}, other[] = {2};
float helper(float x) { return table[0] + x; }
float unused(float x) { return other[0] + x; }
DEFINE(made, unused(3))
kernel void f(global float *y) { *y = APPLY(ACT, helper(1)); }
kernel void g(global float *y) { *y = OPERATOR + 1; }
"""
INDIRECT = """
#define GROUP 8
#define UNARY(name, e) float name(float v) { return e; }
enum { TILE = 4, UNUSED = 5 };
const int SIZE = 3;
UNARY(half_of, v / 2)
struct Range { int *begin() { return data + 1; } int data[SIZE]; };
__attribute__((constructor)) static void prepare(void) { state = 1; }
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void f(Range r) { for (int x : r) half_of(x + TILE); }
"""
SHADER = """
#define WIDTH 8
#define UNUSED 9
layout(local_size_x = WIDTH) in;
const int TAPS = 3;
layout(std140) uniform Settings { float weights[TAPS]; float more[2]; } settings;
void main() { y[0] = settings.weights[1]; }
"""
CLASSES = """
namespace ops { namespace {
template <class T, int N = 4> struct Sum {
    T total = 1;
    explicit Sum(T first) : total{first + 1} {}
    T operator()(T x) const noexcept { return total + x; }
    auto twice() const -> T;
};
template <class T, int N> auto Sum<T, N>::twice() const -> T { return total * 2; }
struct Other { int operator[](int i) { return i + 1; } };
} }
using Accumulator = ops::Sum<float>;
extern "C" { __global__ void __launch_bounds__(64) f(float *y) { *y = [](float x) { return Accumulator(x)(2); }(*y); } }
template <> float g<float>(Accumulator sum) { return sum.twice() - 1; }
"""


@pytest.mark.parametrize(
    ("text", "kernel", "defines", "expected"),
    [
        (MACROS, "f", [("ACT", "relu")], {"f", "relu_op", "helper", "table", "SIZE"}),
        (MACROS, "g", [("OPERATOR", "tanh_op(unused(0))")], {"g", "tanh_op", "unused", "other"}),
        (MACROS, "made", [], {"DEFINE", "unused", "other"}),
        (INDIRECT, "f", [], {"f", "UNARY", "GROUP", "TILE", "SIZE", "begin", "prepare"}),
        (SHADER, "main", [], {"main", "WIDTH", "TAPS"}),
        (CLASSES, "f", [], {"f", "Sum", "operator"}),
        (CLASSES, "g<float>", [], {"g", "Sum", "operator", "twice"}),
    ],
)
def test_only_what_the_kernel_reaches_is_mutated(text, kernel, defines, expected):
    assert reached(text, kernel, defines) == expected


BODY = """
#ifdef NEVER
    dst[0] = src[0] * 3;
#else
    dst[0] = src[0] < limit ? src[0] : -src[0];
#endif
"""
KERNELS = {
    "opencl": f"kernel void k(global int *src, global int *dst, int limit) {{{BODY}}}",
    "cpu": f"void k(int *src, int *dst, int limit) {{{BODY}}}",
    "gles": "#version 310 es\nlayout(local_size_x = 1) in; layout(binding = 0) buffer X { int src[]; }; "
    f"layout(binding = 1) buffer Y {{ int dst[]; }}; uniform int limit; void main() {{{BODY}}}",
}
SUITE = """
from kerncheck.backends.{backend} import Kernel, output
kernel = Kernel("k.txt", "k")

@test_case("T", dataset=make("X", {values}))
def _(x):
    y = output(1, np.int32)
    kernel(np.int32([x, 1000]), y, 5, **{grid})
    validate(y, np.int32([x if x < 5 else -x]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", KERNELS)
def test_a_weak_suite_leaves_a_survivor_that_one_more_row_catches(project, needs, backend):
    kernel, line = project.write(KERNELS[backend], "k.txt"), 5 + (backend == "gles")
    grid = {} if backend == "cpu" else {"global_size": 1}
    project.write(SUITE.format(backend=backend, values=[2, 9], grid=grid))
    run = project.cli("mutate", "suite.py", "--min-score=100", "--json-file=out.json")
    needs("no working device" not in run.stdout, backend)
    assert (run.returncode, run.stdout.count("survived")) == (1, 1), run.stdout
    assert f"k.txt:{line}: survived (comparison)" in run.stdout
    assert f"k.txt: never built: line {line - 2}\n" in run.stdout
    assert json.loads(Path("out.json").read_text())["kernels"]["k.txt"]["score"] == pytest.approx(100 * 5 / 6)
    project.write(SUITE.format(backend=backend, values=[2, 9, 5], grid=grid))
    assert project.cli("mutate", "suite.py", "--min-score=100").returncode == 0
    assert kernel.read_text() == KERNELS[backend]


@pytest.mark.slow
def test_crashes_hangs_invalid_and_equivalent_mutants_are_counted_apart(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel, output
        kernel = Kernel.from_source('''void k(int *y) {
            volatile int left = 1;
            while (left) left = 0;
            y[(long)left << 40] = 7;  // equivalent mutant: 0 stays 0 when it is shifted
            int w, h, *unused = y;
        }''', "k")

        @test_case("T")
        def _():
            kernel(y := output(1, np.int32))
            expect(y[0] == 7)
    """)
    edited = Path("suite.py").read_text().replace("= y;", "= y; if (left == 0) return; __builtin_trap();")
    Path("suite.py").write_text(edited)
    fates = []
    for shard in "1/2", "2/2":
        assert project.cli("mutate", "suite.py", f"--shard={shard}", "--json-file=out.json").returncode == 0
        fates += [(mutant["line"], mutant["fate"]) for mutant in json.loads(Path("out.json").read_text())["mutants"]]
    assert {(5, "hung"), (6, "equivalent"), (6, "caught"), (7, "crashed"), (7, "invalid")} <= set(fates)


@pytest.mark.parametrize(
    ("check", "exit_code", "message"), [(False, 2, "must pass before"), (True, 5, "launches a Kernel")]
)
def test_mutate_needs_a_passing_suite_with_kernels(project, check, exit_code, message):
    project.write(f'test_case("T")(lambda: expect({check}))')
    run = project.cli("mutate", "suite.py")
    assert (run.returncode, message in run.stdout) == (exit_code, True)


def test_the_tolerance_audit_flags_each_weakness(project):
    project.write("""
        for name, size, error, allowed in [
            ("Fine", 1, 0.01, 0.1), ("Loose", 1, 0.0001, 0.1), ("Tight", 1, 0.095, 0.1), ("Blind", 0.05, 0.01, 0.1)
        ]:
            reference = np.append(np.zeros(99), size)
            @test_case(name)
            def _(reference=reference, error=error, allowed=allowed):
                validate(reference + error, reference, AbsoluteTolerance(allowed))
        test_case("Sparse")(lambda: validate(np.eye(20), np.eye(20), tolerance_number=0.05))
    """)
    project.cli("run", "suite.py")
    assert project.cli("report", "--tolerances").stdout.splitlines()[4:-2] == [
        "Fine: AbsoluteTolerance(0.1) in 1 case(s), worst error 0.01 absolute (10% of it)",
        "Loose: AbsoluteTolerance(0.1) in 1 case(s), worst error 0.0001 absolute (0.1% of it)",
        "  LOOSE: 1,000 times looser than needed",
        "Tight: AbsoluteTolerance(0.1) in 1 case(s), worst error 0.095 absolute (95% of it)",
        "  TIGHT: nearly used up",
        "Blind: AbsoluteTolerance(0.1) in 1 case(s), worst error 0.01 absolute (10% of it)",
        "  BLIND: an all-zero output would pass 1 case(s), first id 3",
        "Sparse: exact but for 5% in 1 case(s), worst error 0",
        "  BLIND: an all-zero output would pass 1 case(s), first id 4",
    ]


@pytest.fixture
def two_kernels(project):
    project.write(
        """
        #define UNUSED(x) (x + 1)
        float k(const float *x, int n) {
            float sum = 0;
            for (int i = 0; i < n; i++)
                sum += x[i];
            if (n > 100) return 0;
            if (n > 100) return 0;
            return sum;
        }
        float other(float x) { return 2 * x; }
        """,
        "kernels/k.c",
    )
    project.write("""
        from kerncheck.backends.cpu import Kernel
        test_case("T")(lambda: expect_equal(Kernel("kernels/k.c", "k")(np.float32([4097, 2]), 2), 4099))
    """)


def test_the_arguments_of_a_macro_that_defines_a_function_are_mutated():
    found = mutants("#define UNARY(name, e) float name(float v) { return e; }\nUNARY(g, v < 1)\nUNARY(f, v + a)\n")
    assert {mutant.after for mutant in found if mutant.builds} == {"UNARY(f, v - a)", "UNARY(f, v)", "UNARY(f, a)"}
    assert {mutant.line for mutant in found if mutant.fate == "not_reached"} == {2}


def fates(file="out.json"):
    return {
        (mutant["line"], mutant["after"]): mutant["fate"] for mutant in json.loads(Path(file).read_text())["mutants"]
    }


@pytest.mark.slow
def test_the_rest_of_a_file_is_listed_and_only_narrows_further(project, two_kernels):
    run = project.cli("mutate", "suite.py", "--only=k.c:1-5,10", "--json-file=out.json")
    assert "kernels/k.c: not reached: UNUSED, other\n" in run.stdout
    assert "Mutation score: 100.0% (6 of 6 caught)" in run.stdout
    assert fates()[5, "sum = kerncheck_to_half(sum + (x[i]));"] == "caught"
    assert fates()[10, "float other(float x) { return 3 * x; }"] == "not_reached"
    assert "(1 of 1 caught)" in project.cli("mutate", "suite.py", "--kind=narrowing").stdout
    run = project.cli("mutate", "suite.py", "--only=kernels/k.c:10")
    assert (run.returncode, "no kernel reaches a mutant at" in run.stdout) == (2, True)


@pytest.mark.slow
def test_an_excuse_names_one_mutant_and_is_reported_when_it_is_out_of_date(project, two_kernels):
    def entry(after, more="", file="kernels/k.c"):
        return (
            f"[[mutant]]\nfile = '{file}'\nbefore = 'if (n>100) return 0;'\nafter = '{after}'\nreason = 'why'\n{more}\n"
        )

    entries = [
        entry("if (n >= 100) return 0;", "occurrence = 2"),
        entry("if (n > 101) return 0;"),
        entry("if (n < 5);"),
    ]
    Path("equivalent-mutants.toml").write_text(
        "".join([*entries, entry("", file="gone.c")]), "utf-8-sig", newline="\r\n"
    )
    printed = project.cli("mutate", "suite.py", "--kind=comparison", "--json-file=out.json").stdout
    assert [fates()[line, "if (n >= 100) return 0;"] for line in (6, 7)] == ["survived", "equivalent"]
    for words in "2 matches 2 mutants", "3 no longer matches a mutant of kernels/k.c", "4 no longer matches":
        assert f"equivalent-mutants.toml: entry {words}" in printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[mutant]", "is not TOML"),
        ("[mutant]\nfile = 'k.c'", "start with [[mutant]]"),
        ("[[mutant]]", "entry 1 needs"),
    ],
)
def test_a_malformed_file_of_excuses_is_refused(project, two_kernels, text, message):
    Path("equivalent-mutants.toml").write_text(text)
    run = project.cli("mutate", "suite.py")
    assert (run.returncode, message in run.stdout) == (2, True)


@pytest.mark.slow
def test_mutants_are_optimised_if_the_suite_needs_that(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel
        kernel = Kernel.from_source('''int k(int x) {
            #ifdef __OPTIMIZE__
            return x > 5;
            #endif
            return 7;
        }''', "k")
        test_case("T")(lambda: expect_equal(kernel(9), 1))
    """)
    assert "Mutation score: 0.0% (0 of 3 caught)" in project.cli("mutate", "suite.py").stdout


@pytest.mark.slow
def test_a_mutant_that_outlasts_its_quick_build_meets_every_case(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel
        kernel = Kernel.from_source("int k(int x) { return (x > 100) + (x > 400) + (x > 900); }", "k")
        @test_case("T", dataset=make("X", range(1000)))
        def _(x): expect_equal(kernel(x), sum(x > edge for edge in (100, 400, 900)))
    """)
    assert "100.0% (3 of 3 caught)" in project.cli("mutate", "suite.py", "--kind=comparison").stdout


@pytest.mark.slow
def test_a_kernel_that_links_only_when_optimised_has_a_score(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel
        kernel = Kernel.from_source("inline int same(int x) { return x; } int k(int x) { return same(x) > 5; }", "k")
        test_case("T")(lambda: expect_equal(kernel(5), 0))
    """)
    assert "100.0% (1 of 1 caught)" in project.cli("mutate", "suite.py", "--kind=comparison").stdout


@pytest.mark.slow
def test_a_mutant_that_is_slow_only_without_optimisation_has_not_hung(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel
        kernel = Kernel.from_source('''long k(long n) {
            long count = n / 1000;
            long total = 0; for (long i = 0; i < count; i++) total++;
            return total - count;
        }''', "k")
        test_case("T")(lambda: expect_equal(kernel(10**9), 0))
    """)
    assert "count = n * 1000;" in project.cli("mutate", "suite.py", "--kind=operator").stdout
