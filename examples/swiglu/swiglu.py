import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(gate, up, y, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    g = tl.load(gate + at, mask=at < size).to(tl.float32)
    u = tl.load(up + at, mask=at < size)
    tl.store(y + at, g * tl.sigmoid(g) * u, mask=at < size)


@triton.jit
def backward_kernel(gate, up, dy, d_gate, d_up, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    g = tl.load(gate + at, mask=at < size).to(tl.float32)
    u, d, s = tl.load(up + at, mask=at < size), tl.load(dy + at, mask=at < size), tl.sigmoid(g)
    tl.store(d_gate + at, s * (1 + g * (1 - s)) * u * d, mask=at < size)
    tl.store(d_up + at, g * s * d, mask=at < size)


def launch(kernel, *tensors):
    size = tensors[0].numel()
    kernel[(triton.cdiv(size, 1024),)](*tensors, size, block=1024)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(context, gate, up):
        gate, up = gate.contiguous(), up.contiguous()
        y = torch.empty_like(gate)
        launch(forward_kernel, gate, up, y)
        context.save_for_backward(gate, up)
        return y

    @staticmethod
    def backward(context, dy):
        gate, up = context.saved_tensors
        d_gate, d_up = torch.empty_like(gate), torch.empty_like(up)
        launch(backward_kernel, gate, up, dy.contiguous(), d_gate, d_up)
        return d_gate, d_up


swiglu = SwiGLU.apply
