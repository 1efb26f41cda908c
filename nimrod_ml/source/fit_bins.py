"""The angles and speeds that a source fit uses: as configured, or as the spectra show."""

from itertools import pairwise

import numpy as np

from nimrod_ml.config.detector import Detector
from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.records import Array
from nimrod_ml.detector.layout import bands_of, layout_of
from nimrod_ml.source.spectra import THETA_EDGES

type Ring = tuple[int, int, float]  # first and past-the-last fine bin, and efficiency

_FIT_EDGES = np.searchsorted(
    THETA_EDGES, [3, 6, 9, 12, 15, 18, 22, 26, 31, 37, 45, 55, 68, 82, 100, 120, 145]
)
_BLIND_IF_EXPECTED = 15  # particles; an empty stretch that should hold fewer may be chance


def _has_central_angles(by_angle: Array) -> bool:
    """Many trees give each hit the central angle of its ring."""
    padded = np.pad(by_angle, 1)
    alone = (padded[:-2] == 0) & (padded[2:] == 0) & (by_angle >= _BLIND_IF_EXPECTED)
    return bool(by_angle[alone].sum() > by_angle.sum() / 2)


def seen_rings(by_angle: Array) -> list[Ring]:
    """The stretches of angle that are not blind, from the count of particles in each fine bin."""
    hit = np.flatnonzero(by_angle)
    if not _has_central_angles(by_angle) or len(hit) < 2:
        return _between_gaps(by_angle, hit)
    centres = THETA_EDGES[hit]
    middles = (centres[1:] + centres[:-1]) / 2
    edges = [2 * centres[0] - middles[0], *middles, 2 * centres[-1] - middles[-1]]
    return [(_nearest(low), _nearest(high), 1.0) for low, high in pairwise(edges)]


def fit_rings(by_angle: Array, detector: Detector | None) -> list[Ring]:
    """The angular bins of the fit. Wide rings are subdivided, unless hits carry central angles."""
    if detector is None:
        rings = seen_rings(by_angle)
    else:
        rings = [(_nearest(b.low), _nearest(b.high), b.coverage) for b in bands_of(detector)]
    is_granular = _has_central_angles(by_angle) or (detector and detector.angles != "exact")
    cuts = [] if is_granular else _FIT_EDGES.tolist()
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


def whole_speed_bins(
    seen: Array, rings: list[Ring], edges: Array, nuclide: Nuclide, detector: Detector | None
) -> Array:
    """[ring, speed bin]: whether the bin lies wholly between threshold and punch-through."""
    if detector is None:
        first = np.argmax(seen.sum(axis=0) > 0) + 1
        return np.broadcast_to(np.arange(seen.shape[1]) >= first, seen.shape)
    layout, bands = layout_of(detector), bands_of(detector)
    middles = [(THETA_EDGES[low] + THETA_EDGES[high]) / 2 for low, high, _ in rings]
    holding = np.searchsorted([band.high for band in bands[:-1]], middles)
    own = np.array([band.ring for band in bands])[holding]
    lowest, highest = (
        np.sqrt((1 + limit[own, nuclide.z, None] * nuclide.a / nuclide.mass) ** 2 - 1)
        for limit in (layout.threshold, layout.punch_through)
    )
    return np.asarray((edges[:-1] >= lowest) & (edges[1:] <= highest))
