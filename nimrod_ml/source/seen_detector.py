"""What the hits themselves tell about the detector, where no ``[detector]`` describes it."""

import numpy as np

from nimrod_ml.config.detector import Detector
from nimrod_ml.core.limits import MAX_CHARGE
from nimrod_ml.core.nuclides import MASS_COLUMNS
from nimrod_ml.core.particles import MASS_MEASURED, Particles
from nimrod_ml.source.fit_bins import seen_rings
from nimrod_ml.source.spectra import THETA_EDGES

_OWN_THRESHOLDS = 4  # charges that get one each; heavier fragments share the last
_LOWEST_SHARE = 0.001  # of a charge's energies, which may lie under its threshold
_HIGHEST_THRESHOLD = (
    15.0  # MeV per nucleon; a sample with nothing slower just has no slow particles
)
_SEVERAL_ISOTOPES = (
    30  # fragments of one element that would show a second isotope, were it resolved
)


def heaviest_resolved(particles: Particles) -> int:
    """The highest Z whose masses were measured.

    Files often give each heavier element one assumed mass number, without saying so.
    """
    measured = particles.flags & MASS_MEASURED != 0
    nuclide = particles.z[measured].astype(np.intp) * MASS_COLUMNS + particles.a[measured]
    counts = np.bincount(nuclide, minlength=(MAX_CHARGE + 1) * MASS_COLUMNS).reshape(
        -1, MASS_COLUMNS
    )
    several = np.count_nonzero(counts, axis=1) > 1
    assumed = ~several & (np.bincount(particles.z, minlength=MAX_CHARGE + 1) >= _SEVERAL_ISOTOPES)
    assumed[: np.flatnonzero(several).max(initial=2) + 1] = False
    return int(assumed.argmax()) - 1 if assumed.any() else MAX_CHARGE


def detector_seen_in(particles: Particles) -> Detector:
    """A fully efficient detector with the blind angles, thresholds and mass range of these hits."""
    charged = particles.where(particles.z > 0)
    by_angle = np.histogram(np.degrees(charged.theta) + 5e-4, THETA_EDGES)[0]
    rings = [
        (THETA_EDGES[low], THETA_EDGES[high], 1.0)
        for low, high, _ in seen_rings(by_angle)
        if low < high
    ]
    per_nucleon, thresholds = charged.kinetic_energy / charged.a, []
    for z in range(1, _OWN_THRESHOLDS + 1):
        own = per_nucleon[np.minimum(charged.z, _OWN_THRESHOLDS) == z]
        thresholds.append(
            min(np.quantile(own, _LOWEST_SHARE), _HIGHEST_THRESHOLD) if len(own) else 0.0
        )
    return Detector(
        rings=tuple(rings),
        thresholds=tuple(thresholds),
        mass_resolved_up_to=heaviest_resolved(particles),
    )
