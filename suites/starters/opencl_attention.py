"""Scaled dot-product attention."""

import numpy as np

from kerncheck.backends.opencl import Kernel, local, output
from kerncheck.suites import contracts

GROUP = 16
kernel = Kernel("attention.cl", "attention", defines={"GROUP": GROUP})


@contracts.attention("CL/Attention")
def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool, mask: np.ndarray) -> np.ndarray:
    y = output(q.shape, q.dtype)
    (batches, heads, queries, depth), keys = q.shape, k.shape[2]
    arguments = q, k, v, mask, y, local(keys, np.float32), causal, queries, keys, depth
    defines = {q.dtype.name.upper(): True}
    kernel(*arguments, global_size=batches * heads * queries * GROUP, local_size=GROUP, defines=defines)
    return y
