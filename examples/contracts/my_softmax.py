from kerncheck.backends.opencl import Kernel, output
from kerncheck.suites import contracts

kernel = Kernel("../softmax/softmax.cl", "softmax")


@contracts.softmax("MySoftmax", data_types=["float32"])
def _(x):
    y = output(x.shape, x.dtype)
    kernel(x, y, x.shape[-1], global_size=x.size // x.shape[-1])
    return y
