"""The angles of a detector's modules, for trees that store ring and module numbers."""

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.io.inputs import Location, opened
from nimrod_ml.io.tables import text_table

_COLUMNS = ("ring", "module", "theta", "phi")


def _module_key(ring: Array, module: Array) -> Array:
    return np.asarray(ring.astype(np.float64) * 2**24 + module)


class Geometry:
    """A table with the columns ring, module, theta and phi, in the config's unit of angle."""

    def __init__(self, path: str) -> None:
        try:
            with opened(Location(path)) as stream:
                batches = list(text_table(stream, path, ()).batches(_COLUMNS))
        except InputError as error:  # a fault here is no reason to skip the file being read
            raise ConfigError(f"The geometry table: {error}") from error
        rows = np.array([np.concatenate([[], *(b[n] for b in batches)]) for n in _COLUMNS]).T
        if len(rows) == 0 or not np.isfinite(rows).all():
            raise ConfigError(f"{path}: every row needs a ring, module, theta and phi.")
        rows = np.unique(rows, axis=0)
        self._keys = _module_key(rows[:, 0], rows[:, 1])
        if len(twice := np.flatnonzero(np.diff(self._keys) == 0)):
            ring, module = rows[twice[0], :2]
            raise ConfigError(f"{path} lists ring {ring:g}, module {module:g} at two angles.")
        self._angles = rows[:, 2:].T

    def angles(self, ring: Array, module: Array) -> tuple[Array, Array]:
        """Theta and phi of each hit; NaN, and so unphysical, for a module not in the table."""
        keys = _module_key(ring, module)
        row = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        theta, phi = np.where(self._keys[row] == keys, self._angles[:, row], np.nan)
        return theta, phi
