"""Tables for scale."""

from kerncheck.core import BorderMode, InterpolationPolicy, SamplingPolicy
from kerncheck.framework import make

border_modes = make("BorderMode", BorderMode)
interpolation_policies = make("InterpolationPolicy", InterpolationPolicy)
sampling_policies = make("SamplingPolicy", SamplingPolicy)
