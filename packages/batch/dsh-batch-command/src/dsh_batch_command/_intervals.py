"""95% confidence intervals. The task is the unit, as the attempts at one task are much alike."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean

from dsh_kernel import Value

_Z = NormalDist().inv_cdf(0.975)


class Estimate(Value):
    value: float
    low: float
    high: float


def pass_rate(shares: Sequence[float]) -> Estimate:
    """Wilson's interval. A task's share of passes varies no more than one attempt would."""
    count, rate = len(shares), fmean(shares)
    middle = (count * rate + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * sqrt(count * rate * (1 - rate) + _Z**2 / 4) / (count + _Z**2)
    return _around(rate, middle, reach, floor=0)


def paired_difference(changes: Sequence[float]) -> Estimate:
    """Bonett and Price's interval, with each task's change in its share of passes.

    It adds a task that got better and one that got worse. So a few tasks that all agree, where a
    t-interval or a bootstrap would have no width, still leave room for doubt.
    """
    padded = [*changes, 1, -1]
    middle = fmean(padded)
    reach = _Z * sqrt(fmean((change - middle) ** 2 for change in padded) / len(padded))
    return _around(fmean(changes), middle, reach, floor=-1)


def _around(value: float, middle: float, reach: float, floor: float) -> Estimate:
    low, high = max(middle - reach, floor), min(middle + reach, 1)
    return Estimate(value=value, low=min(low, value), high=max(high, value))
