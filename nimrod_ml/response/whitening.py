"""The errors of a fit's sums, in the form that the fit needs."""

from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.records import Array


@dataclass(frozen=True)
class Whitening:
    """Turns differences of sums into independent residuals, in units of their errors."""

    by_cell: Array
    """[cell, moment, moment]."""
    directions: Array
    """[residual, direction]: orthonormal; the errors that many cells share lie along these."""
    shrinking: Array

    @classmethod
    def of(cls, covariance: Array, shared: Array) -> Whitening:
        """From each cell's `covariance`, and errors [cell, moment, error] that act on all cells."""
        by_cell = np.linalg.inv(np.linalg.cholesky(covariance))
        shared = (by_cell @ shared).reshape(-1, shared.shape[2])
        directions, sizes, _ = np.linalg.svd(shared, full_matrices=False)
        return cls(by_cell, directions, 1 - 1 / np.hypot(1, sizes))

    def __call__(self, sums: Array) -> Array:
        """From [cell, moment, column] to [residual, column]."""
        own = (self.by_cell @ sums).reshape(-1, sums.shape[2])
        return np.asarray(own - (self.directions * self.shrinking) @ (self.directions.T @ own))
