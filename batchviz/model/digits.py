"""Numbers as text, with enough digits to tell them from their neighbours."""

import math
from collections.abc import Iterable

# Numbers that agree in so many digits differ only by the rounding of float64 arithmetic.
_MOST_DIGITS = 14
# Below this, 123,456 reads better than 1.235e+05, and is no longer.
_LARGEST_PLAIN = 1e9


def rounded_up(value: float) -> float:
    """Return the least number that is 1, 2 or 5 times a power of ten, and no less than `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return next((digit * power for digit in (1, 2, 5) if digit * power >= value), 10 * power)


def spelled(value: float, digits: int = 4) -> str:
    """Return a number with so many significant digits, or more if its whole part needs them."""
    if 1 <= abs(value) < _LARGEST_PLAIN:
        digits = max(digits, len(f"{abs(value):.0f}"))
    return f"{value + 0.0:.{digits}g}"  # Adding zero turns -0 into 0.


def digits_to_tell_apart(values: Iterable[float], least: int = 4) -> int:
    """Return the fewest significant digits at which different numbers read differently."""
    distinct = {float(spelled(value, _MOST_DIGITS)) for value in values if math.isfinite(value)}
    for digits in range(least, _MOST_DIGITS):
        if len({spelled(value, digits) for value in distinct}) == len(distinct):
            return digits
    return _MOST_DIGITS


def spelled_apart(values: Iterable[float], least: int = 4) -> list[str]:
    """Return numbers as texts that differ wherever the numbers do."""
    numbers = [float(value) for value in values]
    digits = digits_to_tell_apart(numbers, least)
    return [spelled(number, digits) for number in numbers]
