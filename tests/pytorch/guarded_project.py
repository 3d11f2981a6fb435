"""A project's own tests, for test_guard.py. They know nothing of kerncheck, and all of them pass without the guard."""

import os

import pytest
import torch
import triton
import triton.language as tl

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"
SIZE = 100


@triton.jit
def double_kernel(x, y, read, written):
    at = tl.arange(0, 128)
    tl.store(y + at, 2 * tl.load(x + at, mask=at < read), mask=at < written)


@triton.jit
def largest_kernel(x, y, size):
    at = tl.arange(0, 128)
    values = tl.load(x + at, mask=at < size, other=-1.0)
    earlier = tl.load(y)
    tl.store(y, tl.where(earlier > tl.max(values), earlier, tl.max(values)))


def first_wins(*arguments, **named):
    return [0.0]


@triton.autotune([triton.Config({"block": 64}), triton.Config({"block": 32})], key=[], do_bench=first_wins)
@triton.jit
def copy_kernel(x, y, size, step: tl.constexpr, block: tl.constexpr):
    at = tl.program_id(0) * (step or block) + tl.arange(0, block)
    tl.store(y + at, tl.load(x + at, mask=at < size), mask=at < size)


@torch.library.custom_op("project::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    double_kernel[(1,)](x, x, len(x), len(x))


def doubled(x, more_read=0, more_written=0, y=None):
    y = torch.empty_like(x) if y is None else y
    double_kernel[(1,)](x, y, len(x) + more_read, len(x) + more_written)
    return y


def reused(leftovers):
    """A `torch.empty` whose memory happens to hold these values. Chance is not left to decide that in a plain run."""
    is_plain = not torch._C._len_torch_dispatch_stack()
    return leftovers.clone() if is_plain else torch.empty_like(leftovers)


def copied(x, step):
    y = torch.empty_like(x)
    copy_kernel[lambda meta: (triton.cdiv(len(x), meta["block"]),)](x, y, len(x), step)
    return y


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x, more_written):
        context.more_written = more_written
        return doubled(x)

    @staticmethod
    def backward(context, gradient):
        return doubled(gradient.contiguous(), more_written=context.more_written), None


@pytest.fixture
def x():
    return torch.rand(SIZE, device=DEVICE)


@pytest.fixture(scope="module")
def shared():
    state = {"is_open": True, "calls": 0}
    yield state
    state["is_open"] = False


def test_wrong_writes_past_the_end(x):
    torch.testing.assert_close(doubled(x, more_written=1), 2 * x)


def test_wrong_writes_past_the_end_backward(x):
    Doubling.apply(x.requires_grad_(), 1).sum().backward()
    assert (x.grad == 2).all()


def test_wrong_leaves_an_element(x):
    y = reused(2 * x)
    torch.testing.assert_close(doubled(x, more_written=-1, y=y), 2 * x)


def test_wrong_reads_unset_memory(x):
    y = reused(x.new_zeros(1))
    largest_kernel[(1,)](x, y, SIZE)
    assert y == x.max()


def test_wrong_second_configuration(x):
    torch.testing.assert_close(copied(x, step=64), x)


def test_right_doubles(x, shared):
    torch.testing.assert_close(doubled(x), 2 * x)
    assert shared["is_open"]


def test_right_in_each_configuration(x):
    torch.testing.assert_close(copied(x, step=0), x)


def test_right_on_views_of_one_storage():
    whole = torch.rand(2, SIZE, device=DEVICE)
    doubled(whole[0], y=whole[1])
    assert torch.equal(whole[1], 2 * whole[0])


def test_right_in_place_on_a_fixture(x):
    before = x.clone()
    double_(x)
    assert torch.equal(x, 2 * before)


def test_right_backward(x):
    Doubling.apply(x.requires_grad_(), 0).sum().backward()
    assert (x.grad == 2).all()


def test_right_in_inference_mode(x):
    with torch.inference_mode():
        assert torch.equal(doubled(doubled(x)), 4 * x)


def test_right_draws_the_same_each_time(x, shared):
    assert torch.equal(doubled(x), shared.setdefault("first", 2 * x))


def test_right_but_only_once(x, shared):
    doubled(x)
    shared["calls"] += 1
    assert shared["calls"] == 1


@pytest.mark.kerncheck_guard(not_under={"fenced": "it reads a whole block"})
def test_right_as_it_is_marked(x):
    torch.testing.assert_close(doubled(x, more_read=1), 2 * x)


def test_right_under_pytorchs_own_tools(x):
    @torch.library.custom_op("project::tripled", mutates_args=())
    def tripled(x: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(x).copy_(3 * x)

    tripled.register_fake(torch.empty_like)
    torch.library.opcheck(tripled, (x,), test_utils=["test_schema", "test_faketensor"])
    assert torch.equal(torch.vmap(tripled)(x), 3 * x)


def test_right_without_a_launch(x):
    assert x.shape == (SIZE,)


def test_wrong_reads_past_the_end(x):
    """Last, since it stops a GPU."""
    torch.testing.assert_close(doubled(x, more_read=1), 2 * x)
