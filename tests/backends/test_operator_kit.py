import shutil
from pathlib import Path

import numpy as np
import pytest

from kerncheck.backends import Operator, first_broken, inout, input_rules, output_rules
from kerncheck.backends.cpu import Kernel, backend
from kerncheck.core import DataLayout, DataType, PaddingSize, QuantizationInfo, Status, TensorInfo, TensorShape
from kerncheck.fixtures import OperatorFixture
from kerncheck.framework import UsageError, validate
from kerncheck.reference import dequantize, quantize

EXAMPLE = Path(__file__).parents[2] / "examples/operator"
ROW = TensorInfo(TensorShape(3), DataType.S32)
X = np.int32([1, 2, 3])


def kernel(body):
    return Kernel.from_source(f"void k(int *x, int *y) {{ {body} }}", "k")


def tensor(values=None, info=ROW):
    made = backend.tensor(info)
    made.allocate(values)
    return made


class Split(Operator):
    """Each output gets the input plus its position in the list."""

    backend = backend

    @classmethod
    @first_broken
    def validate(cls, input, outputs, asked=PaddingSize(), more=""):
        yield input_rules(input, [DataType.S32])
        for output in outputs:
            yield output_rules(output, input)

    def configure(self, input, outputs, asked=PaddingSize(), more=""):
        self.require_valid(input, outputs)
        for output in outputs:
            output.auto_initialise(input.info)
            self.ask_for_padding(output, asked)
        self._tensors, self._more = (input, outputs), more

    def run(self):
        source, outputs = self._tensors
        for number, output in enumerate(outputs):
            start = f"x += {source.offset}; y += {output.offset};"
            kernel(f"{start} for (int i = 0; i < 3; i++) y[i] = x[i] + {number}; {self._more}")(source, output)


class SplitFixture(OperatorFixture):
    def setup(self, values, in_place=False, padding=PaddingSize(), asked=PaddingSize(), more=""):
        source = self.add_input(ROW.replace(padding=padding), values, in_place=in_place)
        first = self.add_output(TensorInfo(padding=padding))
        self.arguments = source, [first, source if in_place else self.add_output()], asked, more


def targets(*arguments, **keywords):
    fixture = SplitFixture(Split)
    fixture.setup(*arguments, **keywords)
    fixture.configure()
    return fixture.run()


@pytest.mark.parametrize(("values", "first"), [(X, X), ([1, 2, 3], X), (7, np.int32([7, 7, 7]))])
def test_several_outputs_from_given_values_or_a_constant(values, first):
    assert validate(targets(values), [first, first + 1])


def test_an_input_that_is_updated_in_place_is_a_target_and_its_values_stay():
    values = X.copy()
    assert validate(targets(values, in_place=True), [X + 1, X])
    assert values.tolist() == [1, 2, 3]


def test_padding_may_be_written_as_far_as_it_was_asked_for():
    assert validate(targets(X, padding=PaddingSize(right=2), asked=PaddingSize(right=1), more="y[3] = 0;"), [X, X + 1])


@pytest.mark.parametrize(
    ("asked", "more", "name"),
    [(0, "y[3] = 0;", "y"), (1, "y[4] = 0;", "y"), (1, "y[-1] = 0;", "y"), (1, "x[3] = 0;", "x")],
)
def test_a_write_into_other_padding_fails(asked, more, name):
    with pytest.raises(AssertionError, match=f"wrote into the padding of `{name}`.*has asked for"):
        targets(X, padding=PaddingSize(1, 2, 1, 2), asked=PaddingSize(right=asked), more=more)


def test_padding_that_a_test_extends_is_not_asked_for():
    y = backend.tensor(ROW)
    y.extend_padding(PaddingSize(right=1))
    y.allocate()
    with pytest.raises(AssertionError, match="padding of `y`"):
        kernel("y[3] = 0;")(X, y)
    with pytest.raises(UsageError, match="before allocate"):
        y.extend_padding(PaddingSize(right=2))


def test_a_tensor_is_updated_in_place_only_if_it_is_allocated_with_inout():
    doubling, values = kernel("y[1] = 2 * x[1];"), inout(X)
    in_place, read_only = tensor(values), tensor(X)
    doubling(in_place, in_place)
    assert in_place.read().ravel().tolist() == values.tolist() == [1, 4, 3]
    with pytest.raises(AssertionError, match=r"from 2 to 4. .* allocate the tensor with inout\(values\)"):
        doubling(read_only, read_only)


def test_a_tensor_is_apart_from_the_arrays_that_it_was_filled_from_or_read_into():
    values = X.copy()
    x, y = tensor(values), tensor()
    values[:] = 0
    y.fill(10)
    before = y.read()
    kernel("y[0] += x[0];")(x, y)
    assert (before.ravel().tolist(), y.read().ravel().tolist()) == ([10, 10, 10], [11, 10, 10])


def test_a_changed_input_is_placed_in_logical_order():
    info = TensorInfo(TensorShape(2, 3), DataType.S32, DataLayout.NHWC)
    x = tensor(np.arange(6, dtype=np.int32).reshape(2, 1, 3), info)
    with pytest.raises(AssertionError, match=r"first at \[0, 1, 0, 2\], from 5 to 9"):
        kernel("x[5] = 9;")(x, X)


@pytest.mark.parametrize("values", [0.5, 2**31, [1, 2], X.astype(np.int64), "text"])
def test_values_that_do_not_fit_are_refused(values):
    with pytest.raises(UsageError, match="The tensor holds int32"):
        tensor(values)


@pytest.mark.parametrize(
    ("data_type", "quantization", "rule"),
    [
        (DataType.QASYMM16, QuantizationInfo(0.5, 300), None),
        (DataType.QSYMM8, QuantizationInfo(0.5), None),
        (DataType.QSYMM16, QuantizationInfo(0.5, 1), "symmetric_offset"),
        (DataType.QSYMM8_PER_CHANNEL, QuantizationInfo((1, 2, 3)), None),
        (DataType.QSYMM8_PER_CHANNEL, QuantizationInfo((1, 2)), "scale_count"),
        (DataType.QASYMM8, QuantizationInfo((1, 2, 3)), "scale_count"),
    ],
)
def test_the_shared_rules_know_quantization(data_type, quantization, rule):
    info = TensorInfo(TensorShape(4, 4, 3), data_type, quantization=quantization)
    assert input_rules(info, [data_type]).rule == rule
    assert (
        output_rules(TensorInfo(quantization=quantization), info.replace(quantization=QuantizationInfo())).rule == rule
    )


def test_scales_lie_along_any_axis():
    info, values = QuantizationInfo((0.5, 0.25)), np.float32([[1, 100], [-1, -100]])
    codes = quantize(values, info, DataType.QSYMM8_PER_CHANNEL.dtype, axis=0)
    assert codes.tolist() == [[2, 127], [-4, -128]]
    assert dequantize(codes, info, axis=1).tolist() == [[1, 31.75], [-2, -32]]


def test_rules_stop_at_the_first_that_is_broken_and_must_be_statuses():
    assert first_broken(lambda: (yield from [Status(), Status("a", "b"), None]))().rule == "a"
    with pytest.raises(TypeError, match="should yield Status"):
        first_broken(lambda: (yield False))()


def test_a_fixture_that_declares_nothing_says_so():
    with pytest.raises(UsageError, match="add_output"):
        OperatorFixture(Split).configure()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("activation.cl", "round(", "trunc(", "elements differ"),
        ("activation.cl", "position(dst_strides", "position(src_strides", "wrote past the end"),
        ("activation_layer.py", "self.ask_for_padding(tensor, ", "tensor.extend_padding(", "wrote into the padding"),
    ],
)
def test_the_example_passes_and_catches_faults(project, file, old, new, message):
    shutil.copytree(EXAMPLE, "mine")
    run = project.cli("run", "mine", "--strict")
    assert run.returncode == 0, run.stdout
    path = Path("mine", file)
    path.write_text(path.read_text().replace(old, new))
    assert message in project.cli("run", "mine", "--filter=Quantized/Straight").stdout
