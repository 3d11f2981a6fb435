from kerncheck.backends.cuda import Kernel, output
from kerncheck.suites import contracts

TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
kernels = {name: Kernel("row_sum.cu", f"row_sum<{element}>") for name, element in TYPES.items()}


@contracts.reduction("CudaRowSum", "sum")
def _(x):
    y = output(x.shape[:-1], x.dtype)
    kernels[x.dtype.name](x, y, x.shape[-1], global_size=y.size * 128, local_size=128, shared_bytes=4 * 4)
    return y
