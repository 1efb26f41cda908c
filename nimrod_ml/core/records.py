"""Array types, and field types that let frozen dataclasses round-trip through strict JSON."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, PlainSerializer, PlainValidator

type Array = NDArray[Any]

# JSON has no NaN: a missing number is written as null and read back as NaN.
type Number = Annotated[float, BeforeValidator(lambda x: math.nan if x is None else x)]
type Numbers = Annotated[
    Array,
    PlainValidator(lambda x: np.array(x, dtype=float)),
    PlainSerializer(lambda x: x.tolist()),
]


@dataclass(frozen=True)
class Estimate:
    """A value and its standard error; both NaN where there is none."""

    value: Number = math.nan
    error: Number = math.nan

    def __str__(self) -> str:
        return " ± ".join(_rounded(self.value, self.error))


@dataclass(frozen=True)
class Quoted(Estimate):
    """A result as it is quoted everywhere: `error` is statistical."""

    systematic: Number = math.nan

    @property
    def parts(self) -> tuple[str, str]:
        """The value with its statistical error, and the systematic error."""
        texts = _rounded(self.value, self.error, self.systematic)
        return " ± ".join(texts[:2]), "".join(texts[2:]) or "none"

    def __str__(self) -> str:
        value, systematic = self.parts
        return value if systematic == "none" else f"{value} (stat) ± {systematic} (syst)"


def _rounded(value: float, error: float, *others: float) -> list[str]:
    """The value and its errors, all to the digit that the PDG's rule gives for the first error."""
    from iminuit.pdg_format import pdg_format, term

    if not math.isfinite(value):
        return ["none"]
    if not (math.isfinite(error) and error > 0):
        return [f"{value:.3g}"]
    keeping_zeros = (*term[:5], False, None)
    texts: list[str] = pdg_format(value, error, format=keeping_zeros, exp=0).split(" ± ")
    digits = len(texts[1].partition(".")[2])
    for other in filter(math.isfinite, others):
        first_digit = -math.floor(math.log10(other)) if other > 1e-3 * error else 0
        texts.append(f"{other:.{max(digits, first_digit)}f}")  # a small error is not shown as 0
    return texts


@dataclass(frozen=True)
class Curve:
    """Points with standard errors."""

    x: Numbers
    y: Numbers
    error: Numbers


@dataclass(frozen=True)
class LabelledCurve(Curve):
    """A curve that stands alone, and so carries what its figure needs."""

    x_label: str
    y_label: str
    simulated: bool


@dataclass(frozen=True)
class Density:
    """A histogram in two variables."""

    x_edges: Array
    y_edges: Array
    counts: Array
    """[x bin, y bin]."""


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """Divide, giving NaN without a warning where the denominator is zero."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))
