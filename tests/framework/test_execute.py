"""Each check meets a planted fault."""

import gc

import pytest


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("size = 3; expect(size + 1 == 5)", "suite.py:4: Expectation 'size + 1 == 5' failed.\nsize = 3"),
        ("s = Status('r', 'why'); expect(bool(s), LogLevel.DEBUG)", "s = r: why"),
        ("a = 'x'; expect_equal(a, 'y')", "Expectation 'a == 'y'' failed. ['x' == 'y']"),
        ("expect_not_equal(2, 1 + 1)", "Expectation '2 != 1 + 1' failed. [2 != 2]"),
        ("expect_fail('no way')", "Expectation 'no way' failed."),
        ("with expect_raises(ValueError): pass", "Nothing was raised"),
        ("with expect_raises(ValueError): 1 / 0", "ZeroDivisionError"),
        ("with expect_raises(ValueError, match='this'): int('that')", "invalid literal"),
        ("with expect_no_raise(): 1 / 0", "ZeroDivisionError"),
        ("note('at step 7'); validate(1, 2)", "Note: at step 7"),
    ],
)
def test_a_soft_check_fails_the_case_and_lets_it_go_on(project, body, text):
    result = project.body(f"{body}\nexpect_fail('went on')")
    assert result.status == "FAILED"
    assert text in str(result.failures[0])
    assert result.failures[1].text == "Expectation 'went on' failed."


@pytest.mark.parametrize("check", ["require(size == 5)", "assert size == 5"])
def test_a_hard_check_ends_the_case(project, check):
    result = project.body(f"size = 3\n{check}\nexpect_fail('went on')")
    assert result.status == "FAILED"
    assert list(map(str, result.failures)) == ["suite.py:5: Assertion 'size == 5' failed.\nsize = 3"]


@pytest.mark.parametrize(
    "body",
    [
        "expect(True); expect_equal(1, 1); expect_not_equal(1, 2); require(True)",
        "with expect_raises(ZeroDivisionError, match='zero'): 1 / 0",
        "with expect_no_raise(): pass",
        "assert rng",
        "np.testing.assert_equal(1, 1)",
    ],
)
def test_a_case_that_checks_something_passes(project, body):
    assert project.body(body).status == "SUCCESS"


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "asserted = 'assert'",
        "validate([], [])",
        "validate(np.zeros(0), np.zeros(0))",
        "validate(np.zeros(2), np.ones(2), mask=np.zeros(2, bool))",
        "validate(np.zeros(2), np.ones(2), valid_region=ValidRegion((), TensorShape()))",
    ],
)
def test_a_case_that_checks_nothing_fails(project, body):
    result = project.body(body)
    assert result.status == "FAILED"
    assert "checked nothing" in result.failures[0].text


@pytest.mark.parametrize(
    ("body", "status", "text"),
    [
        ("expect(np.ones(2) > 0)", "CRASHED", "validate(target, reference)"),
        ("expect_equal(np.ones(1), 1)", "CRASHED", "validate(target, reference)"),
        ("expect(x > 1 for x in [0])", "CRASHED", "always true"),
        ("expect(True, 'message')", "CRASHED", "note(text)"),
        ("expect(True); sys.exit(0)", "CRASHED", "SystemExit"),
        ("expect(True); {}['key']", "CRASHED", "KeyError"),
        ("np.testing.assert_equal(1, 2)", "FAILED", "Items are not equal"),
        ("expect(False); skip('too late')", "FAILED", "Expectation"),
        ("try: require(False)\nexcept BaseException: pass", "FAILED", "Assertion"),
    ],
)
def test_no_other_way_out_is_a_pass(project, body, status, text):
    result = project.body(body)
    assert result.status == status
    assert text in result.failures[0].text
    assert "framework/" not in result.failures[0].text


def test_many_failures_stay_short_and_keep_what_ended_the_case(project):
    result = project.body("for _ in range(100): expect(False)\n1 / 0")
    assert len(result.failures) == 21
    assert "ZeroDivisionError" in result.failures[-2].text
    assert result.failures[-1].text == "81 more failures are not shown."


def test_declared_statuses(project):
    results = project.execute("""
        test_case("Fails", expected_failure="known")(lambda: expect(False))
        test_case("Passes", expected_failure="known")(lambda: expect(True))
        test_case("Raises", expected_failure="known")(lambda: 1 / 0)
        test_case("Empty", expected_failure="known")(lambda: None)
        test_case("Off", disabled="later")(lambda: 1 / 0)
        test_case("Skips")(lambda: skip("no fp64"))
    """)
    assert [(result.status, result.reason) for result in results] == [
        ("EXPECTED_FAILURE", "known"),
        ("UNEXPECTED_PASS", "known"),
        ("CRASHED", ""),
        ("FAILED", ""),
        ("DISABLED", "later"),
        ("SKIPPED", "no fp64"),
    ]


def test_a_fixture_s_steps_run_in_order_on_a_copy_and_teardown_always_runs(project, capsys):
    results = project.execute("""
        class Steps(Fixture):
            def setup(self, divisor, rng):
                print("setup", hasattr(self, "value"))
                self.value = 6 // divisor
                expect(True)
            def configure(self): print("configure")
            def run(self): print("run"); return self.value
            def compute_reference(self): print("reference"); return 3
            def teardown(self): print("teardown")

        @test_case("T", DatasetMode.ALL, make("Divisor", [2, 0, 1]), fixture=Steps())
        def _(fixture, divisor):
            if divisor == 2:
                validate(fixture.target, fixture.reference)
    """)
    whole = ["setup False", "configure", "run", "reference", "teardown"]
    assert capsys.readouterr().out.splitlines() == [*whole, "setup False", "teardown", *whole]
    assert [result.status for result in results] == ["SUCCESS", "CRASHED", "FAILED"]
    assert results[2].failures[0].kind == "checked_nothing"


def test_data_depends_on_seed_and_name_alone(project, capsys):
    source = 'test_case("T", DatasetMode.ALL, make("N", [1, 2]))(lambda n, rng: expect(print(rng.random()) is None))'
    draws = []
    for options in {"seed": 1}, {"seed": 2}, {"seed": 1, "iterations": 2}:
        project.execute(source, **options)
        draws.append(capsys.readouterr().out.split())
    assert len({*draws[0], *draws[1]}) == 4
    assert draws[2] == [draws[0][0]] * 2 + [draws[0][1]] * 2


@pytest.mark.parametrize(
    ("body", "message"),
    [("expect([v > 9 for v in np.arange(3)])", "expect(all(...))"), ("AbsoluteTolerance(-1)", "0 or more")],
)
def test_a_slip_is_reported_at_its_line(project, body, message):
    (failure,) = project.body(body).failures
    assert (failure.where, message in failure.text) == ("suite.py:4", True)


def test_a_case_s_fixture_is_freed_without_the_collector(project):
    gc.disable()
    try:
        results = project.execute("""
            import weakref
            earlier = weakref.WeakSet()

            @test_case("T", dataset=make("N", [1, 2]), fixture=Fixture())
            def _(n, fixture):
                expect_equal(len(earlier), 0)
                earlier.add(fixture)
        """)
    finally:
        gc.enable()
    assert [result.status for result in results] == ["SUCCESS", "SUCCESS"]
