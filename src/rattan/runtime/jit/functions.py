"""Functions of each lane of a vector. They are exact to about one part in a million."""

import math

from rattan.runtime.jit.ir import FLOAT, INT, Value, constant, maximum, minimum, multiply_add

# Beyond this, float32 has no exponent left.
_LARGEST_EXPONENT = 87
# Adding it rounds a float to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2**23
_MANTISSA = 1 << 23
_BITS_OF_ONE = 127 * _MANTISSA
_DEGREE = 5


def exp(x: Value) -> Value:
    """As 2 to a whole power, times Taylor's series for the rest."""
    power = minimum(maximum(x, -_LARGEST_EXPONENT), _LARGEST_EXPONENT) * math.log2(math.e)
    rounded = power + _ROUNDER
    rest, series = power - (rounded - _ROUNDER), constant(_term(_DEGREE))
    for degree in reversed(range(_DEGREE)):
        series = multiply_add(series, rest, _term(degree))
    bits = series.as_bits_of(INT, x.lanes) + rounded.as_bits_of(INT, x.lanes) * _MANTISSA
    return bits.as_bits_of(FLOAT, x.lanes)


def _term(degree: int) -> float:
    return math.log(2) ** degree / math.factorial(degree)


def log(x: Value) -> Value:
    """Of a number above 0: a guess from its bits, and then Halley's method."""
    power = (x.as_bits_of(INT, 1) - _BITS_OF_ONE).converted("sitofp", FLOAT)
    guess = power * (math.log(2) / _MANTISSA)
    for _ in range(2):
        guess += 2 * (x - (reached := exp(guess))) / (x + reached)
    return guess


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(x * -1))


def tanh(x: Value) -> Value:
    return 1 - 2 / (1 + exp(x + x))


def sigmoid_backward(gradient: Value, result: Value) -> Value:
    return gradient * result * (1 - result)


def tanh_backward(gradient: Value, result: Value) -> Value:
    return gradient * (1 - result * result)


def relu(x: Value) -> Value:
    return maximum(x, 0)


def silu(x: Value) -> Value:
    return x / (1 + exp(x * -1))


def gelu(x: Value) -> Value:
    """In the approximation of Hendrycks and Gimpel (2016)."""
    factor = -2 * math.sqrt(2 / math.pi)
    return x / (1 + exp(x * multiply_add(x * x, 0.044715 * factor, factor)))


def lerp(start: Value, end: Value, weight: Value) -> Value:
    """Exact at weights of 0 and 1, so that padding leaves no trace."""
    return multiply_add(end, weight, start * (1 - weight))


def identity(x: Value) -> Value:
    return x
