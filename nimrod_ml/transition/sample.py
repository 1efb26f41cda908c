"""Events as the statistics see them: distinct feature rows, a control value, and a group."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nimrod_ml.core.draws import Purpose, keys, mix
from nimrod_ml.core.records import Array, ratio
from nimrod_ml.core.resampling import GROUPS, IS_TEST_GROUP, quantiles, subsample
from nimrod_ml.errors import InputError, TooFewEventsError

MIN_EVENTS = 1000
_MIN_GROUPS = GROUPS // 2
_TYPICAL_EVENTS = 500_000
_CODES, _WILD_SHARE = 2, 0.02  # at each end: codes for a missing value, and other wild events


def groups_of(parents: Array, seed: int) -> Array:
    """A resampling group for each event; events with one parent get the same."""
    return np.asarray(keys(seed, Purpose.GROUP, parents) % np.uint64(GROUPS), np.int16)


def fences(distinct: Array) -> tuple[float, float]:
    """Beyond these, a value is wild. They are set by the sorted distinct values, two or more.

    So it does not matter how many events have a code such as 999999, or share the usual value.
    """
    outer, gaps = -(-(len(distinct) - 1) // 10), np.sort(np.diff(distinct))
    low, high = distinct[outer], distinct[-1 - outer]
    width = max(high - low, gaps[(len(gaps) - 1) // 2] * len(distinct))
    return float(low - 2 * width), float(high + 2 * width)


class RowIndex:
    """Numbers the distinct rows of features that arrive in chunks."""

    def __init__(self, keep_rows: bool = True) -> None:
        self._keep_rows = keep_rows
        self._digests: list[Array] = []
        self._rows: list[Array] = []
        self._examples: list[Array] = []
        self._numbers: list[Array] = []
        self._held = 0

    def add(self, features: Array) -> None:
        if features.dtype == np.uint8:  # eight columns to a word
            padded = np.pad(features, ((0, 0), (0, -features.shape[1] % 8)))
            words = np.ascontiguousarray(padded).view(np.uint64)
        else:
            words = (features.astype(np.float64) + 0.0).view(np.uint64)
        digest = np.zeros(len(features), np.uint64)
        for column in words.T:
            digest = mix(digest, column)
        digests, numbers = np.unique(digest, return_inverse=True)
        example = np.empty(len(digests), np.intp)
        example[numbers] = np.arange(len(numbers))
        self._examples.append(example + sum(map(len, self._numbers)))
        self._numbers.append((numbers + self._held).astype(np.int32))
        self._held += len(digests)
        self._digests.append(digests)
        if self._keep_rows:
            self._rows.append(features[example])

    def _merged(self) -> tuple[Array, Array]:
        _, first, merged = np.unique(np.concatenate(self._digests), True, True)
        return first, merged.astype(np.int32)[np.concatenate(self._numbers)]

    def numbered(self) -> tuple[Array, Array]:
        """An event that has each distinct row, and the number of each event's row."""
        first, row = self._merged()
        return np.concatenate(self._examples)[first], row

    def finish(self) -> tuple[Array, Array]:
        """The distinct rows, and the number of each event's row."""
        first, row = self._merged()
        return np.concatenate(self._rows)[first], row


@dataclass(frozen=True)
class Sample:
    """Entry i stands for ``count[i]`` events with the features ``rows[row[i]]``."""

    rows: Array
    row: Array
    control: Array
    weight: Array
    """Of all the events that the entry stands for."""
    group: Array
    count: Array | None = None

    @property
    def squared_weight(self) -> Array:
        return self.weight**2 if self.count is None else self.weight**2 / self.count

    @cached_property
    def effective_events(self) -> float:
        """The number of unweighted events that would be as precise."""
        return float(self.weight.sum() ** 2 / max(self.squared_weight.sum(), 1e-300))

    @cached_property
    def is_test(self) -> Array:
        return np.asarray(IS_TEST_GROUP[self.group])

    @cached_property
    def row_weight(self) -> Array:
        return np.bincount(self.row, self.weight, len(self.rows))

    @cached_property
    def _typical(self) -> Sample:
        return self.at_most(_TYPICAL_EVENTS)

    @cached_property
    def control_values(self) -> Array:
        """The distinct ones, without any that are wild or, in a large sample, very rare."""
        values = np.unique(self._typical.control)
        low, high = fences(values) if len(values) > 1 else (-np.inf, np.inf)
        if len(values) > 2 * _CODES:  # most values may lie close together, and many events do not
            usual = self.quantiles([_WILD_SHARE, 1 - _WILD_SHARE])
            first, last = usual.clip(values[_CODES], values[-1 - _CODES])
            low, high = min(low, 2 * first - last), max(high, 2 * last - first)
        return np.asarray(values[(values >= low) & (values <= high)])

    def quantiles(self, levels: list[float] | Array) -> Array:
        return quantiles(self._typical.control, self._typical.weight, levels)

    def span(self, tail: float) -> tuple[float, float]:
        """The range of the control, without far outliers and this share at each end."""
        low, inner_low, inner_high, high = self.quantiles([tail, 0.05, 0.95, 1 - tail])
        width = inner_high - inner_low
        if width > 0 and (low < inner_low - width or high > inner_high + width):
            near = (self.control >= inner_low - width) & (self.control <= inner_high + width)
            low, high = self.where(near).quantiles([tail, 1 - tail])
        return float(low), float(high)

    def where(self, keep: Array) -> Sample:
        count = None if self.count is None else self.count[keep]
        columns = (self.row, self.control, self.weight, self.group)
        row, control, weight, group = (column[keep] for column in columns)
        return Sample(self.rows, row, control, weight, group, count)

    def with_rows(self, rows: Array) -> Sample:
        """The same events, with other features standing for each of the rows."""
        return self if rows is self.rows else replace(self, rows=rows)

    def along(self, control: Array) -> Sample:
        """The same events against another control; those that have no value are left out."""
        sample, known = replace(self, control=control), np.isfinite(control)
        return sample if known.all() else sample.where(known)

    def at_most(self, limit: int) -> Sample:
        """No more than this many entries, drawn by weight."""
        if len(self.row) <= limit:
            return self
        kept, weight = subsample(self.weight, limit)
        return replace(self.where(kept), weight=weight)

    def row_factors(self, limit: int) -> tuple[Array, Array]:
        """No more than this many rows, the common ones for sure; and factors on their weights."""
        used, weight = subsample(self.row_weight, limit)
        return used, np.nan_to_num(ratio(weight, self.row_weight[used]))

    def with_rows_at_most(self, limit: int) -> Sample:
        """All the entries of the rows that `row_factors` chooses."""
        if len(self.rows) <= limit:
            return self
        used, factor = self.row_factors(limit)
        number = np.full(len(self.rows), -1, np.int32)
        number[used] = np.arange(len(used))
        kept = self.where(number[self.row] >= 0)
        row = number[kept.row]
        return replace(kept, rows=self.rows[used], row=row, weight=kept.weight * factor[row])

    def table(self, cell: Array, cells: int) -> csr_array:
        """Weights [cell, row], so that ``table @ values`` sums any per-row values in each cell."""
        rows = len(self.rows)
        if cells * rows <= 4 * len(cell):
            dense = np.bincount(cell.astype(np.intp) * rows + self.row, self.weight, cells * rows)
            return csr_array(dense.reshape(cells, rows))
        return csr_array((self.weight, (cell, self.row)), shape=(cells, rows))

    def require_enough(self, purpose: str) -> None:
        """Refuse a sample from which no answer would mean anything."""
        if len(self.weight) and not self.weight.any():
            raise TooFewEventsError(f"Too few events for {purpose}: all their weights are zero.")
        if self.effective_events < MIN_EVENTS:
            raise TooFewEventsError(
                f"Too few events for {purpose}: {self.effective_events:,.0f} (counting weights), "
                f"where at least {MIN_EVENTS:,} are needed."
            )
        if np.count_nonzero(np.bincount(self.group)) < _MIN_GROUPS:
            raise TooFewEventsError(
                f"Too few independent events for {purpose}: they need a hundred parents or more."
            )
        if self.control.min() == self.control.max():
            raise InputError(f"The control variable has one value only, so {purpose} has no axis.")
