"""A hist profile that keeps its sums by resampling group, and gives ROOT's errors."""

from dataclasses import dataclass

import hist
import numpy as np

from nimrod_ml.core.records import Array, ratio
from nimrod_ml.core.resampling import GROUPS


@dataclass(frozen=True)
class Sums:
    """Σw, Σw², Σwy and Σwy², as a TProfile stores them; the last axis has both flow bins."""

    w: Array
    w2: Array
    wy: Array
    wy2: Array

    @property
    def mean(self) -> Array:
        return ratio(self.wy, self.w)

    @property
    def entries(self) -> Array:
        """The effective number."""
        return np.nan_to_num(ratio(self.w**2, self.w2))

    @property
    def error(self) -> Array:
        """Of the mean, as TProfile::GetBinError has it: the spread over n, not n − 1."""
        return np.asarray(np.sqrt(np.abs(ratio(self.wy2, self.w) - self.mean**2) / self.entries))


class Profile:
    """The mean of y in bins of x, for each of several kinds of entry."""

    def __init__(self, kinds: int, edges: Array) -> None:
        self._hist = hist.Hist(
            hist.axis.Integer(0, kinds * GROUPS, flow=False),
            hist.axis.Variable(edges),
            storage=hist.storage.WeightedMean(),
        )

    def fill(self, kind: Array, group: Array, x: Array, y: Array, weight: Array) -> None:
        self._hist.fill(kind.astype(np.int32) * GROUPS + group, x, sample=y, weight=weight)

    def sums(self, kind: int, group_weights: Array) -> Sums:
        """Totals for group weights of shape (groups,) or (replicates, groups)."""
        cells = np.asarray(self._hist.view(flow=True))[kind * GROUPS : (kind + 1) * GROUPS]
        w, mean = cells["sum_of_weights"], cells["value"]
        squares = cells["_sum_of_weighted_deltas_squared"] + w * mean**2
        raw = (w, cells["sum_of_weights_squared"], w * mean, squares)
        return Sums(*(group_weights @ sums for sums in raw))
