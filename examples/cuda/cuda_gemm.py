from kerncheck.backends.cuda import Kernel, output
from kerncheck.suites import contracts

TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
kernels = {name: Kernel("tiled_gemm.cu", f"tiled_gemm<{element}, 16>") for name, element in TYPES.items()}


@contracts.gemm("CudaGemm")
def _(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = output((m, n), a.dtype)
    kernels[a.dtype.name](a, b, c, m, n, k, global_size=(n + -n % 16, m + -m % 16), local_size=(16, 16))
    return c
