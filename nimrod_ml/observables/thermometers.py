"""Temperatures from the light particles of the source."""

import numpy as np

from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.particles import MASS_MEASURED, Particles
from nimrod_ml.core.records import Array, Curve, ratio
from nimrod_ml.core.resampling import GROUPS, spread
from nimrod_ml.observables.profile import Profile, Sums

PROBES = {
    "p": Nuclide(1, 1), "d": Nuclide(1, 2), "t": Nuclide(1, 3), "3He": Nuclide(2, 3),
    "4He": Nuclide(2, 4), "6Li": Nuclide(3, 6), "7Li": Nuclide(3, 7),
    "d_source_frame": Nuclide(1, 2),
}  # fmt: skip
QUADRUPOLE_PROBES = ("p", "d", "t", "3He", "4He")
# T = B / ln(a·R), with R = (Y₁/Y₂) / (Y(3He)/Y(4He)): the pair, B in MeV, and a.
ALBERGO = {"H-He": ("d", "t", 14.32, 1.591), "He-Li": ("6Li", "7Li", 13.33, 2.183)}
MIN_PROBES = 50  # in a bin; with fewer, the error from the fourth moment is itself too noisy

_KINDS = {name: index for index, name in enumerate(PROBES)}
_KIND_OF = np.full((5, 9), -1, np.int8)
for _name in list(PROBES)[:-1]:
    _KIND_OF[PROBES[_name]] = _KINDS[_name]
_ALL = np.ones(GROUPS)


def round_edges(low: float, high: float, width: float | None) -> Array:
    """Round bin edges that cover a range: by default 8 to 40 bins, a power of two wide."""
    if width is None:
        width = 2.0 ** np.ceil(np.log2(max(1.0, (high - low) / 40)))
        while (high - low) / width < 8 and width > 0.01:
            width /= 2
    return np.asarray(np.arange(np.floor(low / width), np.floor(high / width) + 2) * width)


class Thermometers:
    """Profiles of Qxy = px² − py² and of its square, for every probe, against Ex/A.

    Any other sorting variable can stand in for Ex/A. The quadrupole temperature is Eq. 2 of Wang et
    al. (2020), who take it from Wuenschel et al. (2010).
    """

    def __init__(self, edges: Array) -> None:
        self.edges = edges
        self._profiles = {name: Profile(len(PROBES), edges) for name in ("ex", "qxy", "qxy2")}

    def fill(
        self, fragments: Particles, velocity: Array, ex_per_a: Array, weight: Array, group: Array
    ) -> None:
        """Add some events; all but `fragments` have one entry for each."""
        kind = _KIND_OF[np.minimum(fragments.z, 4), np.minimum(fragments.a, 8)]
        kind[fragments.flags & MASS_MEASURED == 0] = -1
        probes, deuterons = np.flatnonzero(kind >= 0), fragments.where(kind == _KINDS["d"])
        own = deuterons.in_frame(velocity)[0]
        for kinds, event, px, py in (
            (kind[probes], fragments.event[probes], fragments.px[probes], fragments.py[probes]),
            (np.full(own.shape[1], _KINDS["d_source_frame"]), deuterons.event, own[0], own[1]),
        ):
            qxy, x = px.astype(float) ** 2 - py.astype(float) ** 2, ex_per_a[event]
            groups, weights = group[event], weight[event]
            for profile, y in zip(self._profiles.values(), (x, qxy, qxy**2), strict=True):
                profile.fill(kinds, groups, x, y, weights)

    def sums(self, quantity: str, probe: str, group_weights: Array = _ALL) -> Sums:
        """Of 'ex', 'qxy' or 'qxy2'."""
        return self._profiles[quantity].sums(_KINDS[probe], group_weights)

    def usable(self, *probes: str) -> Array:
        """The bins, flow bins counted, that have enough of each probe."""
        enough = np.all([self.sums("ex", probe).entries >= MIN_PROBES for probe in probes], axis=0)
        return np.flatnonzero(enough[1:-1]) + 1

    def temperature(self, probe: str, group_weights: Array = _ALL) -> Array:
        """Eq. 2 in the usable bins: T = √Var(Qxy) / 2m, in MeV."""
        first, second = (self.sums(name, probe, group_weights).mean for name in ("qxy", "qxy2"))
        variance = np.maximum(second - first**2, 0)[..., self.usable(probe)]
        return np.asarray(np.sqrt(variance) / (2 * PROBES[probe].mass))

    def quadrupole(self, probe: str) -> Curve:
        """The temperature at each bin's mean Ex/A, with the error of the profile of Qxy²."""
        bins, temperature = self.usable(probe), self.temperature(probe)
        error = ratio(
            self.sums("qxy2", probe).error[bins], 8 * PROBES[probe].mass ** 2 * temperature
        )
        return Curve(self.sums("ex", probe).mean[bins], temperature, error)

    def albergo(self, name: str, replicates: Array) -> Curve:
        """The double-ratio temperature, where the ratio allows one."""
        light, heavy, binding, factor = ALBERGO[name]
        probes = (light, heavy, "3He", "4He")
        bins = self.usable(*probes)
        y1, y2, y3, y4 = (self.sums("ex", probe, replicates).w[:, bins] for probe in probes)
        logarithm = np.log(factor * y1 * y4 / (y2 * y3))
        defined = logarithm[0] > 2 * spread(logarithm)
        temperature = binding / logarithm[0, defined]
        error = temperature**2 / binding * spread(logarithm)[defined]
        return Curve(self.sums("ex", "4He").mean[bins][defined], temperature, error)

    def curves(self, replicates: Array) -> dict[str, Curve]:
        """Every thermometer, by a name such as 'quadrupole d' or 'Albergo H-He'."""
        curves = {f"quadrupole {probe}": self.quadrupole(probe) for probe in QUADRUPOLE_PROBES}
        return curves | {f"Albergo {name}": self.albergo(name, replicates) for name in ALBERGO}
