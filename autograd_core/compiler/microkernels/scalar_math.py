"""The code for each scalar operation of a graph. Derivatives are already ordinary operations.

The C math library takes one number at a time. In vector code, exp, log, log1p and tanh are
therefore polynomial approximations, accurate to 4 ulp. So are sin and cos in any loop.
"""

import math
from collections.abc import Sequence

from ..backends.protocol import Comparison, FloatOperand, FloatVector, KernelBuilder, LaneMask

POLYNOMIAL_OPS = frozenset({"exp", "log", "log1p", "tanh"})  # in vector code

_COMPARISONS: dict[str, Comparison] = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}

# The float64 format.
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_MIN_NORMAL = 2.0**-1022
_SUBNORMAL_SHIFT = 54  # multiplying by 2**54 makes any subnormal number normal
_ONE_BITS = _EXPONENT_BIAS << _MANTISSA_BITS
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_TWO_TO_52_BITS = (_EXPONENT_BIAS + _MANTISSA_BITS) << _MANTISSA_BITS
# Adding this rounds to an integer, and leaves that integer in the lowest bits of the sum.
_ROUNDING_SHIFT = 1.5 * 2**_MANTISSA_BITS

# ln 2 and π/2 as sums. The leading parts end in zero bits, so their products with k are exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_HALF_PI_PARTS = [
    float.fromhex(part) for part in ("0x1.921fb544p0", "0x1.0b4611a6p-34", "0x1.3198a2e037073p-69")
]

_MIN_EXP_ARGUMENT = -746.0  # exp underflows to 0 at this argument
_MAX_EXP_ARGUMENT = 710.0  # exp overflows to inf at this argument
_MAX_SINE_ARGUMENT = 1e6  # the range reduction is accurate while x / (π/2) is below 2**20

# Taylor coefficients, after the leading terms that each function adds separately.
_EXP_COEFFICIENTS = [1 / math.factorial(n) for n in range(2, 14)]
_ATANH_COEFFICIENTS = [2 / n for n in range(3, 23, 2)]  # of 2·atanh
_SINE_COEFFICIENTS = [(-1) ** (n // 2) / math.factorial(n) for n in range(3, 18, 2)]
_COSINE_COEFFICIENTS = [(-1) ** (n // 2) / math.factorial(n) for n in range(2, 18, 2)]


def emit_operation(
    builder: KernelBuilder,
    op: str,
    operands: Sequence[FloatVector],
    comparison_masks: dict[FloatVector, LaneMask],
    in_loop: bool,
) -> FloatVector:
    """Emit the graph operation `op` on `operands` with `builder`, and return its result.

    A comparison's result is 1.0 or 0.0. `comparison_masks` maps that result to its mask, so that
    "where" need not compare again. sin and cos are inlined only if `in_loop`, because only a loop
    amortizes their compile time.
    """
    x = operands[0]
    is_vector_code = builder.lane_count > 1
    match op:
        case "*":
            return builder.multiply_floats(x, operands[1])
        case "+":
            return builder.add_floats(x, operands[1])
        case "-":
            return builder.subtract_floats(x, operands[1])
        case "/":
            return builder.divide_floats(x, operands[1])
        case "neg":
            return builder.negate_floats(x)
        case "square":
            return builder.multiply_floats(x, x)
        case "spread":  # the load has already broadcast the operand
            return x
        case _ if op in _COMPARISONS:
            mask = builder.compare_floats(x, _COMPARISONS[op], operands[1])
            result = builder.select_lanes(mask, 1.0, 0.0)
            comparison_masks[result] = mask
            return result
        case "where":
            if x not in comparison_masks:
                comparison_masks[x] = builder.compare_floats(x, "!=", 0.0)
            return builder.select_lanes(comparison_masks[x], operands[1], operands[2])
        case "relu":
            return builder.select_lanes(builder.compare_floats(x, "<=", 0.0), 0.0, x)
        case "abs":
            return builder.compute_abs(x)
        case "sqrt":
            return builder.compute_sqrt(x)
        case "sin" | "cos" if in_loop:
            return _emit_sin_or_cos(builder, op, x)
        case "tanh" if is_vector_code:
            return _emit_tanh(builder, x, operands[1])
        case "tanh":  # only the polynomial uses the second operand
            return builder.call_math_function(op, x)
        case "exp" if is_vector_code:
            return _emit_exp(builder, x)
        case "log" if is_vector_code:
            return _emit_log(builder, x)
        case "log1p" if is_vector_code:
            return _emit_log1p(builder, x)
    return builder.call_math_function(op, *operands)


def _emit_polynomial(
    builder: KernelBuilder, x: FloatVector, coefficients: Sequence[float]
) -> FloatOperand:
    """Emit the polynomial Σ `coefficients[i]`·`x`^i with `builder`, and return its value.

    Estrin's scheme combines pairs of terms, then pairs of pairs, for a short dependency chain.
    """
    terms: Sequence[FloatOperand] = coefficients
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        pair_sums = [builder.multiply_add(high, x, low) for low, high in pairs]
        unpaired_terms = terms[2 * len(pair_sums) :]
        terms = [*pair_sums, *unpaired_terms]
        x = builder.multiply_floats(x, x)
    return terms[0]


def _emit_exp_factors(
    builder: KernelBuilder, x: FloatVector
) -> tuple[FloatVector, FloatVector, FloatVector]:
    """Emit and return p, s and t such that exp(`x`) = (1 + p)·s·t.

    With x = k·ln 2 + r and |r| <= (ln 2) / 2, p is exp(r) - 1 and s·t is 2^k. The power is split
    into two factors, because 2^k itself may be outside the range of normal floats.
    """
    underflow_mask = builder.compare_floats(x, "<", _MIN_EXP_ARGUMENT)
    x = builder.select_lanes(underflow_mask, _MIN_EXP_ARGUMENT, x)
    overflow_mask = builder.compare_floats(x, ">", _MAX_EXP_ARGUMENT)
    x = builder.select_lanes(overflow_mask, _MAX_EXP_ARGUMENT, x)

    shift = _ROUNDING_SHIFT + 2 * _EXPONENT_BIAS  # with a bias for each of the two exponents
    shifted_k = builder.multiply_add(x, 1 / math.log(2), shift)
    k = builder.subtract_floats(shifted_k, shift)
    r = builder.multiply_add(k, -_LN2_HIGH, x)
    r = builder.multiply_add(k, -_LN2_LOW, r)
    series = _emit_polynomial(builder, r, _EXP_COEFFICIENTS)

    exponent_sum = builder.cast_to_bits(shifted_k)
    s_exponent = builder.shift_right(exponent_sum, 1)
    t_exponent = builder.subtract_bits(exponent_sum, s_exponent)
    s = builder.cast_from_bits(builder.shift_left(s_exponent, _MANTISSA_BITS))
    t = builder.cast_from_bits(builder.shift_left(t_exponent, _MANTISSA_BITS))
    p = builder.multiply_add(builder.multiply_floats(r, r), series, r)
    return p, s, t


def _emit_exp(builder: KernelBuilder, x: FloatVector) -> FloatVector:
    p, s, t = _emit_exp_factors(builder, x)
    return builder.multiply_floats(builder.multiply_add(p, s, s), t)


def _emit_tanh(builder: KernelBuilder, x: FloatVector, exp_argument: FloatVector) -> FloatVector:
    """Emit and return tanh(`x`) = ±m / (2 + m), where m = exp(-2|x|) - 1.

    m is computed without cancellation. `exp_argument` is -2|x|, which the graph computes so that
    the derivative can share its exp.
    """
    p, s, t = _emit_exp_factors(builder, exp_argument)
    scale = builder.multiply_floats(s, t)
    m = builder.multiply_add(p, scale, builder.subtract_floats(scale, 1.0))
    return builder.copy_sign(builder.divide_floats(m, builder.add_floats(m, 2.0)), x)


def _emit_log_reduction(builder: KernelBuilder, x: FloatVector) -> tuple[FloatVector, FloatVector]:
    """Emit and return k and d such that `x` = 2^k·(1 + d), with 1 + d between 1/√2 and √2."""
    is_subnormal = builder.compare_floats(x, "<", _MIN_NORMAL)
    scaled_x = builder.multiply_floats(x, 2.0**_SUBNORMAL_SHIFT)
    bits = builder.cast_to_bits(builder.select_lanes(is_subnormal, scaled_x, x))

    # This addition carries into the exponent exactly when the mantissa is at least √2.
    rounded_bits = builder.add_bits(bits, _ONE_BITS - _SQRT_HALF_BITS)
    biased_k = builder.shift_right(rounded_bits, _MANTISSA_BITS)
    mantissa_bits = builder.subtract_bits(
        builder.add_bits(bits, _ONE_BITS), builder.shift_left(biased_k, _MANTISSA_BITS)
    )
    d = builder.subtract_floats(builder.cast_from_bits(mantissa_bits), 1.0)

    # An integer in the mantissa of 2^52 gives the float 2^52 + that integer.
    shifted_k = builder.cast_from_bits(builder.set_bits(biased_k, _TWO_TO_52_BITS))
    normal_shift = 2.0**_MANTISSA_BITS + _EXPONENT_BIAS
    shift = builder.select_lanes(is_subnormal, normal_shift + _SUBNORMAL_SHIFT, normal_shift)
    return builder.subtract_floats(shifted_k, shift), d


def _emit_log(builder: KernelBuilder, x: FloatVector) -> FloatVector:
    """Emit and return log(`x`) = k·ln 2 + 2·atanh(s), for x = 2^k·(1 + d) and s = d / (2 + d)."""
    k, d = _emit_log_reduction(builder, x)
    s = builder.divide_floats(d, builder.add_floats(d, 2.0))
    s_squared = builder.multiply_floats(s, s)
    series = _emit_polynomial(builder, s_squared, _ATANH_COEFFICIENTS)
    # Since 2·s = d - s·d, 2·atanh(s) = d + s·correction. The smallest terms are added first.
    correction = builder.multiply_add(s_squared, series, builder.negate_floats(d))
    small_terms = builder.multiply_add(s, correction, builder.multiply_floats(k, _LN2_LOW))
    result = builder.multiply_add(k, _LN2_HIGH, builder.add_floats(d, small_terms))

    result = builder.select_lanes(builder.compare_floats(x, "<", math.inf), result, x)
    is_zero = builder.compare_floats(x, "==", 0.0)
    non_positive_result = builder.select_lanes(is_zero, -math.inf, math.nan)
    return builder.select_lanes(builder.compare_floats(x, ">", 0.0), result, non_positive_result)


def _emit_log1p(builder: KernelBuilder, x: FloatVector) -> FloatVector:
    """Emit and return log(1 + `x`).

    With u = 1 + x as rounded, the result is log u plus the rounding error times the derivative 1/u.
    """
    u = builder.add_floats(x, 1.0)
    rounding_error = builder.subtract_floats(x, builder.subtract_floats(u, 1.0))
    correction = builder.divide_floats(rounding_error, u)
    log_u = _emit_log(builder, u)
    is_not_nan = builder.compare_floats(correction, "==", correction)  # NaN if u is 0 or inf
    result = builder.add_floats(log_u, builder.select_lanes(is_not_nan, correction, 0.0))
    return builder.copy_sign(result, x)


def _emit_sin_or_cos(builder: KernelBuilder, op: str, x: FloatVector) -> FloatVector:
    """Emit and return `op`, which is "sin" or "cos", of `x`.

    The code evaluates a polynomial, or calls the C library if the magnitude of any lane exceeds
    `_MAX_SINE_ARGUMENT`.
    """
    is_out_of_range = builder.compare_floats(builder.compute_abs(x), ">", _MAX_SINE_ARGUMENT)
    needs_library = builder.is_any_lane_set(is_out_of_range)
    approximation = _emit_sine(builder, x, quarter_turns=1 if op == "cos" else 0)
    (result,) = builder.emit_if(
        needs_library, lambda: [builder.call_math_function(op, x)], else_values=[approximation]
    )
    return result


def _emit_sine(builder: KernelBuilder, x: FloatVector, quarter_turns: int) -> FloatVector:
    """Emit and return sin(`x` + `quarter_turns`·π/2).

    With x = k·π/2 + r, the result is ±sin r or ±cos r.
    """
    shifted_k = builder.multiply_add(x, 2 / math.pi, _ROUNDING_SHIFT)
    k = builder.subtract_floats(shifted_k, _ROUNDING_SHIFT)
    r = x
    for part in _HALF_PI_PARTS:
        r = builder.multiply_add(k, -part, r)

    r_squared = builder.multiply_floats(r, r)
    r_cubed = builder.multiply_floats(r, r_squared)
    sine_series = _emit_polynomial(builder, r_squared, _SINE_COEFFICIENTS)
    sine = builder.multiply_add(r_cubed, sine_series, r)
    cosine_series = _emit_polynomial(builder, r_squared, _COSINE_COEFFICIENTS)
    cosine = builder.multiply_add(r_squared, cosine_series, 1.0)

    quadrant = builder.add_bits(builder.cast_to_bits(shifted_k), quarter_turns)
    uses_cosine = builder.test_bits(quadrant, 0b01)
    sine = builder.copy_sign(sine, r)  # so that sin(-0.0) is -0.0
    result = builder.select_lanes(uses_cosine, cosine, sine)
    sign = builder.select_lanes(builder.test_bits(quadrant, 0b10), -1.0, 1.0)
    return builder.multiply_floats(result, sign)
