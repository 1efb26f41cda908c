"""Events as the statistics see them: distinct feature rows, a control value, and a group."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from nimrod_ml.core.draws import Purpose, keys, mix
from nimrod_ml.core.limits import MAX_FEATURES
from nimrod_ml.core.records import Array
from nimrod_ml.core.resampling import GROUPS, IS_TEST_GROUP, quantiles
from nimrod_ml.errors import InputError, TooFewEventsError

MIN_EVENTS = 1000
_MIN_GROUPS = GROUPS // 2


def groups_of(parents: Array, seed: int) -> Array:
    """A resampling group for each event; events with one parent get the same."""
    return np.asarray(keys(seed, Purpose.GROUP, parents) % np.uint64(GROUPS), np.int16)


class RowIndex:
    """Numbers the distinct rows of features that arrive in chunks."""

    def __init__(self) -> None:
        self._digests: list[Array] = []
        self._rows: list[Array] = []
        self._numbers: list[Array] = []
        self._held = 0

    def add(self, features: Array) -> None:
        if features.dtype == np.uint8:  # eight columns to a word
            words = np.pad(features, ((0, 0), (0, -features.shape[1] % 8))).view(np.uint64)
        else:
            words = (features.astype(np.float64) + 0.0).view(np.uint64)
        digest = np.zeros(len(features), np.uint64)
        for column in words.T:
            digest = mix(digest, column)
        digests, numbers = np.unique(digest, return_inverse=True)
        example = np.empty(len(digests), np.intp)
        example[numbers] = np.arange(len(numbers))
        self._numbers.append((numbers + self._held).astype(np.int32))
        self._held += len(digests)
        self._digests.append(digests)
        self._rows.append(features[example])

    def finish(self) -> tuple[Array, Array]:
        """The distinct rows, and the number of each event's row."""
        _, first, merged = np.unique(np.concatenate(self._digests), True, True)
        return np.concatenate(self._rows)[first], merged.astype(np.int32)[
            np.concatenate(self._numbers)
        ]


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

    def quantiles(self, levels: list[float] | Array) -> Array:
        return quantiles(self.control, self.weight, levels)

    def span(self, tail: float) -> tuple[float, float]:
        """The range of the control, without far outliers and this share at each end."""
        low, inner_low, inner_high, high = self.quantiles([tail, 0.05, 0.95, 1 - tail])
        width = inner_high - inner_low
        if width > 0 and (low < inner_low - width or high > inner_high + width):
            near = (self.control >= inner_low - width) & (self.control <= inner_high + width)
            low, high = self.where(near).quantiles([tail, 1 - tail])
        return float(low), float(high)

    def where(self, keep: Array | slice) -> "Sample":
        count = None if self.count is None else self.count[keep]
        columns = (self.row, self.control, self.weight, self.group)
        row, control, weight, group = (column[keep] for column in columns)
        return Sample(self.rows, row, control, weight, group, count)

    def with_rows(self, rows: Array) -> "Sample":
        """The same events, with other features standing for each of the rows."""
        return self if rows is self.rows else replace(self, rows=rows)

    def along(self, control: Array) -> "Sample":
        """The same events against another control; those that have no value are left out."""
        sample, known = replace(self, control=control), np.isfinite(control)
        return sample if known.all() else sample.where(known)

    def with_rows_at_most(self, limit: int) -> "Sample":
        """Evenly spaced entries, if that is what it takes to have no more distinct rows."""
        if len(self.rows) <= limit:
            return self
        thinned = self.where(slice(None, None, -(-len(self.row) // limit)))
        used, row = np.unique(thinned.row, return_inverse=True)
        return replace(thinned, rows=self.rows[used], row=row)

    def table(self, cell: Array, cells: int) -> csr_array:
        """Weights [cell, row], so that ``table @ values`` sums any per-row values in each cell."""
        rows = len(self.rows)
        if cells * rows <= 4 * len(cell):
            dense = np.bincount(cell.astype(np.intp) * rows + self.row, self.weight, cells * rows)
            return csr_array(dense.reshape(cells, rows))
        return csr_array((self.weight, (cell, self.row)), shape=(cells, rows))

    def require_enough(self, purpose: str) -> None:
        """Refuse a sample from which no answer would mean anything."""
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


def make_sample(
    features: ArrayLike,
    control: ArrayLike,
    counts: ArrayLike | None,
    weights: ArrayLike | None,
    parents: ArrayLike | None,
    seed: int,
) -> Sample:
    """Check a user's arrays, and deal their events into groups."""
    values = _numbers("features", features)
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not 0 < values.shape[1] <= MAX_FEATURES:
        raise InputError(
            f"features must have the shape (n, d), with d within the limit of {MAX_FEATURES}; "
            f"they have {values.shape}."
        )
    size = len(values)
    axis = _numbers("control", control, size).astype(float)
    weight = np.ones(size) if weights is None else _numbers("weights", weights, size).astype(float)
    count = np.ones(size) if counts is None else _numbers("counts", counts, size)
    if (weight < 0).any() or (count < 0).any() or (count % 1).any():
        raise InputError("weights must not be negative, and counts must be whole and not negative.")
    entry = np.flatnonzero((weight > 0) & (count > 0))
    if len(entry) == 0:
        raise TooFewEventsError("Too few events: there are none.")
    count = count[entry].astype(np.int64)
    if parents is not None:
        if np.shape(parents) != (size,):
            raise InputError(f"parents must have the shape ({size},), like control.")
        group = groups_of(np.unique(parents, return_inverse=True)[1][entry], seed)
    else:
        source, group, count = _dealt(count, seed)
        entry = entry[source]
    index = RowIndex()
    index.add(values)
    rows, row = index.finish()
    return Sample(rows, row[entry], axis[entry], weight[entry] * count, group, count)


def _dealt(count: Array, seed: int) -> tuple[Array, Array, Array]:
    """Split each entry's identical events among the groups, as if they had come one by one."""
    many = np.flatnonzero(count > GROUPS)
    single = np.repeat(np.arange(len(count)), np.where(count > GROUPS, 0, count))
    shares = np.random.default_rng(seed).multinomial(count[many], np.full(GROUPS, 1 / GROUPS))
    which, group = np.nonzero(shares)
    return (
        np.concatenate([single, many[which]]),
        np.concatenate([groups_of(np.arange(len(single)), seed), group.astype(np.int16)]),
        np.concatenate([np.ones(len(single), np.int64), shares[which, group]]),
    )


def _numbers(name: str, given: ArrayLike, size: int | None = None) -> Array:
    try:
        values = np.asarray(given)
        values = values if values.dtype.kind in "iuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if size is not None and values.shape != (size,):
        raise InputError(f"{name} must have the shape ({size},), not {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError(
            f"{name} has NaN or infinity in row {np.argwhere(~np.isfinite(values))[0, 0]}."
        )
    return values
