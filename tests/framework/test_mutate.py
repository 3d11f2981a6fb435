import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerncheck.framework.errors import UsageError
from kerncheck.framework.mutate.mutants import mutants_of


def mutants(text):
    return list(mutants_of("key", "k.cl", 1, text))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("return a<b;", {"return a<=b;"}),
        ("return a-1;", {"return a+ 1;", "return a-2;"}),
        ("return -0.5f * 0x1Fu;", {"return -1.5f * 0x1Fu;", "return -0.5f + 0x1Fu;", "return -0.5f * 0x20u;"}),
        ("float *p = &a;", set()),
        ("a <<= b;", {"a >>= b;", ";"}),
        (
            "return fmin(p.x, width);",
            {"return fmax(p.x, width);", "return fmin(p.y, width);", "return fmin(p.x, height);"},
        ),
        (
            "return convert_char_sat(round(a));",
            {
                "return convert_char_sat_rte(round(a));",
                "return convert_char(round(a));",
                "return convert_char_sat(trunc(a));",
            },
        ),
        ("return clamp(f(a, b), c, d);", {"return (f(a, b));"}),
        ("if (a) barrier(b); else return;", {"if (a) ; else return;", "if (a) barrier(b); else ;"}),
        ("""const char *s = "a < 1", c = '+'; /* x + 1; */ // min(x)""", set()),
    ],
)
def test_the_faults_of_a_line(line, expected):
    text = f"#include <a-1.h>\nstruct S {{ int a[2]; }};\nint f(int height, int *b) {{\n{line}\n}}"
    assert {mutant.after for mutant in mutants(text)} == expected


@given(
    st.lists(
        st.sampled_from(
            [*'(){};,<-*=\n"#1 ', "x", "if", "clamp", "/*", "*/", "//", "#if 0\n", "#endif\n", "#define A ", "\\\n"]
        )
    )
)
def test_any_text_gives_mutants_that_keep_its_lines(pieces):
    text = "void f() {" + "".join(pieces)
    for mutant in mutants(text):
        planted = mutant.fault.planted_in(text)
        assert (planted != text, planted.count("\n")) == (True, text.count("\n"))


def test_a_mark_needs_a_reason_and_covers_its_kinds():
    text = "int f() {\n// equivalent mutant (constant): why\nreturn a + 1;\n"
    text += "return 2; /* Equivalent mutant: too */\nreturn 3;\n}"
    assert [mutant.reason for mutant in mutants(text)] == ["", "why", "too", ""]
    for mark in "equivalent mutant", "equivalent mutant (typo): why":
        with pytest.raises(UsageError, match=r"k\.cl:1: write"):
            mutants(f"// {mark}")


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


def test_crashes_hangs_invalid_and_equivalent_mutants_are_counted_apart(project):
    project.write("""
        from kerncheck.backends.cpu import Kernel, output
        kernel = Kernel.from_source('''void k(int *y) {
            volatile int left = 1;
            while (left) left = 0;
            y[(long)left << 40] = 7;  // equivalent mutant: 0 stays 0 when it is shifted
            typedef int Number; Number *unused = y;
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
    assert project.cli("report", "--tolerances").stdout.splitlines()[4:-1] == [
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


def test_functions_inside_extern_c_are_mutated():
    text = '#ifdef __cplusplus\nextern "C" {\n#endif\nint f() { return 1; }\n#ifdef __cplusplus\n}\n#endif'
    assert [mutant.after for mutant in mutants(text)] == ["int f() { return 2; }"]
