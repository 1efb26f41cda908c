"""Temperatures from the light particles of the source."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from nimrod_ml.config.analysis import Thermometer
from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.particles import MASS_MEASURED, Particles
from nimrod_ml.core.records import Array, Curve, ratio
from nimrod_ml.core.resampling import GROUPS, spread
from nimrod_ml.errors import ConfigError
from nimrod_ml.observables.profile import Profile, Sums

PROBES = {
    "p": Nuclide(1, 1), "d": Nuclide(1, 2), "t": Nuclide(1, 3), "3He": Nuclide(2, 3),
    "4He": Nuclide(2, 4), "6Li": Nuclide(3, 6), "7Li": Nuclide(3, 7),
    "d_source_frame": Nuclide(1, 2),
}  # fmt: skip
# T = B / ln(a·R), with R = (Y₁/Y₂) / (Y(3He)/Y(4He)): the pair, B in MeV, and a.
ALBERGO = {"H-He": ("d", "t", 14.32, 1.591), "He-Li": ("6Li", "7Li", 13.33, 2.183)}
THERMOMETERS = get_args(Thermometer)
MAX_BINS = 400
_UNEVEN = 3.0  # standard errors of a harmonic, beyond which the azimuth is not evenly covered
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
    if (high - low) / width > MAX_BINS:
        raise ConfigError(
            f"caloric.bin_width = {width:g} makes more than the limit of {MAX_BINS} bins from "
            f"{low:.4g} to {high:.4g}."
        )
    return np.asarray(np.arange(np.floor(low / width), np.floor(high / width) + 2) * width)


class Thermometers:
    """Profiles of Qxy = px² − py², and of what else the thermometers need, against Ex/A.

    Any other sorting variable can stand in for Ex/A. The quadrupole temperature is Eq. 2 of Wang et
    al. (2020), who take it from Wuenschel et al. (2010).

    Parameters
    ----------
    edges
        Of the bins.
    ring_weights
        Where rings differ in how much of the azimuth they cover: the polar angles between them, in
        radians, and a weight for the particles in each.
    """

    def __init__(self, edges: Array, ring_weights: tuple[Array, Array] | None = None) -> None:
        self.edges, self._ring_weights = edges, ring_weights
        self.events = np.zeros(len(edges) - 1)
        names = ("ex", "qxy", "qxy2", "pt4", "kinetic")
        self._profiles = {name: Profile(len(PROBES), edges) for name in names}
        self._harmonics = np.zeros((2, 4, len(PROBES)))  # sums and sums of squares

    def fill(
        self, fragments: Particles, velocity: Array, ex_per_a: Array, weight: Array, group: Array
    ) -> None:
        """Add some events; all but `fragments` have one entry for each."""
        self.events += np.histogram(ex_per_a, self.edges, weights=weight)[0]
        kind = _KIND_OF[np.minimum(fragments.z, 4), np.minimum(fragments.a, 8)]
        is_probe = (kind >= 0) & (fragments.flags & MASS_MEASURED != 0)
        probes, kind = fragments.where(is_probe), kind[is_probe]
        event, (own, kinetic) = probes.event, probes.in_frame(velocity)
        weight = weight[event]
        if self._ring_weights:
            between, factors = self._ring_weights
            weight = weight * factors[np.searchsorted(between, probes.theta)]
        deuterons = np.flatnonzero(kind == _KINDS["d"])
        for chosen, kinds, px, py in (
            (slice(None), kind, probes.px, probes.py),
            (deuterons, np.full(len(deuterons), _KINDS["d_source_frame"]), *own[:2, deuterons]),
        ):
            x2, y2, x = px.astype(float) ** 2, py.astype(float) ** 2, ex_per_a[event[chosen]]
            qxy, pt2, groups = x2 - y2, x2 + y2, group[event[chosen]]
            values = (x, qxy, qxy**2, pt2**2, kinetic[chosen])
            for profile, y in zip(self._profiles.values(), values, strict=True):
                profile.fill(kinds, groups, x, y, weight[chosen])
            cosine = np.nan_to_num(ratio(qxy, pt2))  # of 2φ
            harmonics = (cosine, 2 * cosine**2 - (pt2 > 0), qxy, 2 * qxy**2 - pt2**2)
            for index, harmonic in enumerate(harmonics):
                terms = weight[chosen] * harmonic
                self._harmonics[0, index] += np.bincount(kinds, terms, len(PROBES))
                self._harmonics[1, index] += np.bincount(kinds, terms**2, len(PROBES))

    @property
    def azimuth_is_even(self) -> bool:
        """Whether cos 2φ and cos 4φ average to 0, as Eq. 2 assumes: for deuterons, and for all."""
        lab = self._harmonics[..., :-1]
        total, squares = np.concatenate([lab[..., _KINDS["d"]], lab.sum(axis=-1)], axis=1)
        return bool((np.abs(total) <= _UNEVEN * np.sqrt(squares)).all())

    def sums(self, quantity: str, probe: str, group_weights: Array = _ALL) -> Sums:
        """Of 'ex', 'qxy', 'qxy2', 'pt4' or 'kinetic', which is in the source's frame."""
        return self._profiles[quantity].sums(_KINDS[probe], group_weights)

    def usable(self, *probes: str) -> Array:
        """The bins, flow bins counted, that have enough of each probe."""
        enough = np.all([self.sums("ex", probe).entries >= MIN_PROBES for probe in probes], axis=0)
        return np.flatnonzero(enough[1:-1]) + 1

    def temperature(self, probe: str, group_weights: Array = _ALL) -> Array:
        """Eq. 2 in the usable bins: T = √Var(Qxy) / 2m, in MeV.

        Averaged over the azimuth, Var(Qxy) is ⟨pT⁴⟩/2. Gaps in φ do not change that, so it stands
        in wherever there are any.
        """
        if self.azimuth_is_even:
            first, second = (self.sums(name, probe, group_weights).mean for name in ("qxy", "qxy2"))
            variance = np.maximum(second - first**2, 0)
        else:
            variance = self.sums("pt4", probe, group_weights).mean / 2
        return np.asarray(np.sqrt(variance[..., self.usable(probe)]) / (2 * PROBES[probe].mass))

    def quadrupole(self, probe: str) -> Curve:
        """The temperature at each bin's mean Ex/A, with the error of the profile behind it."""
        bins, temperature = self.usable(probe), self.temperature(probe)
        quantity, factor = ("qxy2", 8) if self.azimuth_is_even else ("pt4", 16)
        error = ratio(
            self.sums(quantity, probe).error[bins], factor * PROBES[probe].mass ** 2 * temperature
        )
        return Curve(self.sums("ex", probe).mean[bins], temperature, error)

    def _slope(self, probe: str, replicates: Array) -> tuple[Array, Array]:
        """The spectrum (K − V)·exp(−(K − V)/T) has the variance 2T², whatever the barrier V."""
        bins, sums = self.usable(probe), self.sums("kinetic", probe, replicates)
        variance = np.maximum(ratio(sums.wy2, sums.w) - sums.mean**2, 0)
        return bins, np.sqrt(variance[:, bins] / 2)

    def _albergo(self, name: str, replicates: Array) -> tuple[Array, Array]:
        """The double-ratio temperature, where the ratio allows one."""
        light, heavy, binding, factor = ALBERGO[name]
        probes = (light, heavy, "3He", "4He")
        bins = self.usable(*probes)
        y1, y2, y3, y4 = (self.sums("ex", probe, replicates).w[:, bins] for probe in probes)
        logarithm = np.log(factor * y1 * y4 / (y2 * y3))
        defined = logarithm[0] > 2 * spread(logarithm)
        own = logarithm[:, defined]  # replicates are taken to first order, for one may reach 0
        return bins[defined], binding / own[0] * (2 - own / own[0])

    def read(self, name: str, replicates: Array) -> Reading:
        """One of `THERMOMETERS`."""
        kind, probe = name.split()
        if kind == "quadrupole":
            curve, bins = self.quadrupole(probe), self.usable(probe)
            return Reading(curve, bins, self.temperature(probe, replicates), probe)
        bins, values = (self._slope if kind == "slope" else self._albergo)(probe, replicates)
        probe = probe if kind == "slope" else "4He"
        curve = Curve(self.sums("ex", probe).mean[bins], values[0], spread(values))
        return Reading(curve, bins, values, probe)

    def curves(self, replicates: Array, related: bool = False) -> dict[str, Curve]:
        """Every thermometer by name. `related` says that some events share a parent."""
        return {name: self.read(name, replicates).points(related) for name in THERMOMETERS}


@dataclass(frozen=True)
class Reading:
    """One thermometer, in the bins where it has a value."""

    curve: Curve
    bins: Array
    """Counting the underflow as 0."""
    replicated: Array
    probe: str
    """Whose mean Ex/A places the points."""

    def points(self, related: bool) -> Curve:
        """A profile takes events as independent; if they are not, its errors are scaled up."""
        curve = self.curve
        if not (related and len(curve.x) and (curve.error > 0).all()):
            return curve
        scale = np.mean(spread(self.replicated) / curve.error)
        return Curve(curve.x, curve.y, curve.error * max(1.0, scale))

    def within(self, limits: tuple[float, float] | None) -> Reading:
        low, high = limits or (-np.inf, np.inf)
        own = (self.curve.x >= low) & (self.curve.x <= high)
        curve = Curve(self.curve.x[own], self.curve.y[own], self.curve.error[own])
        return Reading(curve, self.bins[own], self.replicated[:, own], self.probe)
