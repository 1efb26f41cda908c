"""Settings of the stages after the reduction."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from nimrod_ml.config.base import Section
from nimrod_ml.config.reading import Names

Width = Annotated[int, Field(ge=1, le=1024)]


SectionName = Literal["caloric", "signals", "transition", "response", "confusion", "latent"]
MAX_PARTS = 7  # as many as a figure has distinct colours and markers


class Analysis(Section):
    """What is worked out, against which variable, and for which parts of the sample."""

    sections: tuple[SectionName, ...] = Field(get_args(SectionName), min_length=1)
    """Only `confusion` and `latent` need TensorFlow. Without `response`, every result stays at the
    detector level."""
    sort_by: str = "ex_per_a"
    """The column of `events.root` that events are sorted by, such as `z_bound` or `e_t12`."""
    split_by: str | None = None
    """A column, such as `reaction`, `z_source` or `n_over_z`. Each of its classes is also
    analysed alone, without the networks, and the classes are overlaid."""
    split_edges: tuple[float, ...] = Field((), max_length=MAX_PARTS + 1)
    """Edges of those classes; each includes its lower edge, and the last its upper one too. By
    default each value is a class, or else the sample is cut in thirds."""

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        edges = self.split_edges
        if edges and (not self.split_by or len(edges) < 3 or list(edges) != sorted(set(edges))):
            raise ValueError("split_edges needs split_by, and three or more rising values")
        return self


class Caloric(Section):
    """The caloric curve and the event temperatures."""

    bin_width: float | None = Field(None, ge=0.05)
    """In the unit of `analysis.sort_by`. By default 1, halved until the sample spans eight bins."""
    order: int | None = Field(None, ge=1, le=6)
    """Of the polynomial. By default the data choose it."""
    smearing: Literal["error", "spread"] = "error"
    """ΔT of Eq. 4: the error of the mean, or the spread."""


class Autoencoder(Section):
    """The network of the paper's Table 1."""

    layers: tuple[Width, Width] = (8, 4)
    """Neurons in the encoder's two layers; the decoder mirrors them."""
    latent_activation: Literal["relu", "tanh"] = "relu"
    """Applied to the latent variable."""
    l2: float = Field(0.1, ge=0)
    """Strength of the penalty on weights and biases."""
    restarts: int = Field(8, ge=1, le=64)
    """Trained side by side; the one with the lowest loss is kept."""
    steps: int = Field(2000, ge=10)
    """Adam steps."""
    compare_layers: tuple[tuple[Width, Width], ...] = ((16, 8), (64, 32))
    """Other sizes to train once each, to show how much the latent variable depends on size."""


class Confusion(Section):
    """The confusion scan."""

    thresholds: int = Field(40, ge=7, le=200)
    """Evenly spaced over the central 99% of the sample."""
    network: Literal["auto", "separate", "shared", "ideal"] = "auto"
    """One network per threshold; one trunk with a head for each; or the ideal classifier alone.
    `auto` is `separate` for up to 256 distinct rows, else `shared`."""
    layers: tuple[Width, ...] = Field((100, 100), min_length=1)
    """Neurons in each hidden layer."""
    max_steps: int = Field(1000, ge=10)
    """The most Adam steps."""
    tolerance: float = Field(0.001, ge=0)
    """Where rows repeat, training stops this close to the ideal accuracy at every threshold
    (up to four times as far if it is slow to get there); 0 takes every step."""
    test_runs: int = Field(10, ge=2, le=1000)
    """Each with its own test events and its own draw of the weights."""
    test_events: int = Field(1000, ge=10, le=100_000)
    """Events in each test run."""
    parabola: Literal["neighbours", "lowest"] = "neighbours"
    """Fit the lowest point and its four neighbours, or literally the five lowest."""
    inputs: Names = Field(("zm",), min_length=1)
    """`zm`, `kinetic_spectra`, and names of per-event columns of `events.root`."""


class Figures(Section):
    """How the figures look."""

    label: str = Field("", max_length=40)
    """The experiment's name, above every figure."""
    width: Literal["auto", "one-column", "two-column"] = "auto"
    """`auto` gives single panels one column, and the others two."""
