from dataclasses import dataclass
from enum import Enum

Function = Enum("Function", ["RELU", "LU_BOUNDED_RELU", "LEAKY_RELU", "LOGISTIC", "TANH"])


@dataclass(frozen=True)
class ActivationInfo:
    function: Function
    a: float = 1.0  # the upper bound, the slope below 0, or the factor outside tanh
    b: float = 1.0  # the lower bound, or the factor inside tanh
