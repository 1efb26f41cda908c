"""What the autoencoder learnt, on the test events."""

from dataclasses import dataclass

from nimrod_ml.core.records import Curve, Number, Numbers
from nimrod_ml.transition.confusion import Scan


@dataclass(frozen=True)
class Reconstruction:
    """⟨Z·M(Z)⟩ in one range of Ex/A, before and after the network."""

    low: Number
    high: Number
    events: int
    measured: Numbers
    error: Numbers
    rebuilt: Numbers
    deviation: Number
    """Σ|Δ⟨Z·M⟩|."""


@dataclass(frozen=True)
class Trend:
    """Means and standard deviations in bins with equal numbers of events."""

    x: Numbers
    x_spread: Numbers
    latent: Numbers
    latent_spread: Numbers
    loss: Numbers
    loss_spread: Numbers


@dataclass(frozen=True)
class Partition:
    name: str
    latent: Number
    share: Number
    mean_ex_per_a: Number


@dataclass(frozen=True)
class Training:
    """One restart, or one other size."""

    layers: tuple[int, int]
    loss: Number
    agreement: Number
    """The rank correlation of its latent variable with that of the network kept."""


@dataclass(frozen=True)
class Latent:
    reconstructions: list[Reconstruction]
    trends: dict[str, Trend]
    correlations: dict[str, Number]
    """Rank correlations of the latent variable with Ex/A and the classical observables."""
    partitions: list[Partition]
    """The most common, in the order of their latent value."""
    trainings: list[Training]
    scan_along: Scan | None
    """Labelled by the latent value. The label is then a function of the input, so the ideal
    accuracy is 1 at every threshold, and the scan cannot locate anything."""
    scan_from: Curve
    """The ideal accuracy over Ex/A when the latent value is the only input."""
