"""CL/Scale."""

from kerncheck.backends.opencl import CLScale
from kerncheck.datasets import data_layouts
from kerncheck.framework import test_suite

from ..shared.scale import all_types, declare_runs, declare_validate, rules

with test_suite("CL"), test_suite("Scale"):
    declare_validate(CLScale, rules)
    declare_runs(CLScale, area_kinds=all_types * data_layouts)
