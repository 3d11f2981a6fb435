"""Time each kernel that a callable launches. Events around the call would also count its Python, and our guards."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.profiler import ProfilerActivity, profile

_TRANSFERS = "Memcpy", "Memset"


@contextmanager
def timing_kernels() -> Iterator[dict[str, float]]:
    """Once the block has ended, this has the seconds of the kernels on all streams, by their bare names."""
    seconds: defaultdict[str, float] = defaultdict(float)
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        yield seconds
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.name.startswith(_TRANSFERS):
            name = event.name.replace("(anonymous namespace)::", "").partition("<")[0].partition("(")[0]
            seconds[name.split()[-1]] += event.device_time * 1e-6
