"""Laboratory spectra of the light particles, in fine bins of angle and speed."""

import math
from collections.abc import Iterable

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.events import Events
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import Columns
from nimrod_ml.core.records import Array
from nimrod_ml.source.moving import MAX_LIGHT_CHARGE, SPECIES, SPECIES_OF
from nimrod_ml.source.veto import fit_classes

# Fine enough for any ring edge: the fit regroups them once it knows the acceptance.
THETA_EDGES = np.concatenate([np.arange(0, 600) / 10, np.arange(120, 361) / 2])
_SPEED_BINS = 64
_SHAPE = (len(SPECIES), len(THETA_EDGES) - 1, _SPEED_BINS)


def speed_edges(beam: Beam) -> Array:
    """Bin edges in p/m."""
    return np.linspace(0, math.sinh(beam.rapidity) + 0.5, _SPEED_BINS + 1)


@compiled
def _fill(
    counts: Array,
    speed_step: float,
    event_class: Array,
    weight: Array,
    mass_table: Array,
    offsets: Array,
    columns: Columns,
    theta_bin: Array,
) -> None:
    z, a, px, py, pz, _ = columns
    for event in range(len(weight)):
        if event_class[event] < 0:
            continue
        for i in range(offsets[event], offsets[event + 1]):
            momentum = np.sqrt(px[i] * px[i] + py[i] * py[i] + pz[i] * pz[i])
            speed = int(momentum / mass_table[z[i], a[i]] / speed_step)
            if z[i] <= MAX_LIGHT_CHARGE and speed < _SPEED_BINS:
                species = SPECIES_OF[z[i], min(a[i], 4)]
                counts[event_class[event], species, theta_bin[i], speed] += weight[event]


def light_spectra(sample: Iterable[Events], beam: Beam, settings: Source) -> tuple[Array, Array]:
    """Histogram the light particles of the events that may be fitted.

    Returns
    -------
    counts
        Weights [multiplicity class, species, theta, p/m].
    event_sums
        Σw and Σw² of the events [2, multiplicity class].
    """
    classes = len(settings.multiplicity_classes) + 1
    counts, event_sums = np.zeros((classes, *_SHAPE)), np.zeros((2, classes))
    for events in sample:
        particles, weight = events.particles, events.weight
        event_class = fit_classes(particles, beam, settings)
        # Half a thousandth of a degree keeps an angle stored at a bin's edge in one bin.
        tenths = ((np.degrees(particles.theta) + 5e-4) * 10).astype(np.int16)
        theta_bin = np.searchsorted(THETA_EDGES[1:-1] * 10 - 0.5, np.arange(1802))[tenths]
        _fill(
            counts,
            speed_edges(beam)[1],
            event_class,
            weight,
            masses(),
            particles.offsets,
            particles.columns,
            theta_bin,
        )
        event_sums += [
            np.bincount(event_class + 1, w, classes + 1)[1:] for w in (weight, weight**2)
        ]
    return counts, event_sums
