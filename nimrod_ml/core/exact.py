"""Sums that come out the same however their terms are split among tasks."""

from fractions import Fraction

import numpy as np

from nimrod_ml.core.records import Array


def exact_sum(values: Array) -> Fraction:
    """The exact sum of `values`, each first rounded to 24 significant bits."""
    mantissa, exponent = np.frexp(values.astype(np.float64))
    lowest = int(exponent.min(initial=0))
    # Whole numbers below 2**24 add without rounding, for up to 2**29 terms.
    totals = np.bincount(exponent - lowest, np.rint(mantissa * 2.0**24))
    whole = sum(int(total) << shift for shift, total in enumerate(totals))
    return whole * Fraction(2) ** (lowest - 24)
