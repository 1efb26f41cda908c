"""The angles and speeds that a source fit uses: as configured, or as the spectra show."""

from itertools import pairwise

import numpy as np

from nimrod_ml.config.reduction import Detector
from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.records import Array
from nimrod_ml.detector.filter import threshold_of
from nimrod_ml.source.spectra import THETA_EDGES

Ring = tuple[int, int, float]  # first and past-the-last fine bin, and efficiency

_FIT_EDGES = np.searchsorted(
    THETA_EDGES, [3, 6, 9, 12, 15, 18, 22, 26, 31, 37, 45, 55, 68, 82, 100, 120, 145]
)
_BLIND_IF_EXPECTED = 15  # particles; an empty stretch that should hold fewer may be chance


def fit_rings(by_angle: Array, detector: Detector | None) -> list[Ring]:
    """The angular bins of the fit, from the count of all light particles in each fine bin."""
    hit = np.flatnonzero(by_angle)
    padded = np.pad(by_angle, 1)
    alone = (padded[:-2] == 0) & (padded[2:] == 0) & (by_angle >= _BLIND_IF_EXPECTED)
    # Many trees give each hit the central angle of its ring, which must then not be subdivided.
    central_angles = by_angle[alone].sum() > by_angle.sum() / 2
    if detector is not None:
        rings = [(_nearest(low), _nearest(high), share) for low, high, share in detector.rings]
    elif central_angles and len(hit) > 1:
        centres = THETA_EDGES[hit]
        middles = (centres[1:] + centres[:-1]) / 2
        edges = [2 * centres[0] - middles[0], *middles, 2 * centres[-1] - middles[-1]]
        rings = [(_nearest(low), _nearest(high), 1.0) for low, high in pairwise(edges)]
    else:
        rings = _between_gaps(by_angle, hit)
    cuts = [] if central_angles else _FIT_EDGES.tolist()
    return [
        (first, last, share)
        for low, high, share in rings
        for first, last in pairwise([low, *(c for c in cuts if low + 5 < c < high - 5), high])
        if first < last
    ]


def _nearest(degrees: float) -> int:
    return int(np.abs(THETA_EDGES - degrees).argmin())


def _between_gaps(by_angle: Array, hit: Array) -> list[Ring]:
    solid_angle = -np.diff(np.cos(np.radians(THETA_EDGES)))
    bounds = np.concatenate([[-1], hit, [len(by_angle)]])
    edges = [0]
    for gap in np.flatnonzero(np.diff(bounds) > 1):
        low, high = int(bounds[gap] + 1), int(bounds[gap + 1])
        beside = np.r_[max(0, low - 10) : low, high : min(len(by_angle), high + 10)]
        density = by_angle[beside].sum() / max(solid_angle[beside].sum(), 1e-12)
        if density * solid_angle[low:high].sum() > _BLIND_IF_EXPECTED:
            edges += [low, high]
    edges.append(len(by_angle))
    return [(low, high, 1.0) for low, high in zip(edges[::2], edges[1::2], strict=True)]


def first_speed_bin(
    by_speed: Array, edges: Array, nuclide: Nuclide, detector: Detector | None
) -> int:
    """The first bin that lies wholly above the energy threshold."""
    if detector is None:
        return int(np.argmax(by_speed > 0)) + 1
    gamma = 1 + threshold_of(detector, np.array(nuclide.z)) * nuclide.a / nuclide.mass
    return int(np.searchsorted(edges, np.sqrt(gamma**2 - 1)))
