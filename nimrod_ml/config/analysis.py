"""Settings of the stages after the reduction."""

from itertools import pairwise
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from nimrod_ml.config.base import Section
from nimrod_ml.config.reading import Names
from nimrod_ml.errors import suggestion

Width = Annotated[int, Field(ge=1, le=1024)]


SectionName = Literal[
    "caloric", "signals", "transition", "response", "sequential", "confusion", "latent"
]
Thermometer = Literal[
    "quadrupole p", "quadrupole d", "quadrupole t", "quadrupole 3He", "quadrupole 4He",
    "slope p", "slope d", "slope t", "slope 3He", "slope 4He", "Albergo H-He", "Albergo He-Li",
]  # fmt: skip


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("must be a rising pair, such as [3, 9]")
    return limits


Range = Annotated[tuple[float, float], AfterValidator(_rising)]
FIGURES = (
    "step_search", "corrected_caloric_curve", "corrected_means", "response_fit", "excitation_scale",
    "model_ratios", "mixing_fraction", "estimates", "fisher_information", "confusion", "controls",
    "caloric_curve", "heat_capacity", "thermometers", "signals", "largest_fragments",
    "zmax_distribution", "campi", "fisher_scaling", "kinetic_fluctuations", "isoscaling",
    "reconstruction", "latent_variable", "reconstruction_loss", "latent_meaning", "partitions",
    "calorimetry",
)  # fmt: skip
MAX_PARTS = 7  # as many as a figure has distinct colours and markers
# These keep the networks within 2 GB.
_MAX_TEST_EVENTS, _MAX_WEIGHTS, _MAX_NEURONS = 10_000_000, 5_000_000, 4096
_USUAL_FEATURES = 100


class Analysis(Section):
    """What is worked out, against which variable, and for which parts of the sample."""

    sections: tuple[SectionName, ...] = Field(get_args(SectionName), min_length=1)
    """Only `confusion` and `latent` need TensorFlow. Without `response`, every result stays at the
    detector level. `sequential` measures the same signals on simulated sequential decay."""
    sort_by: str = "ex_per_a"
    """The column of `events.root` that events are sorted by, such as `z_bound` or `e_t12`."""
    split_by: str | None = None
    """A column, such as `reaction`, `z_source` or `n_over_z`. Each of its classes is also
    analysed alone, without the networks, and the classes are overlaid."""
    split_edges: tuple[float, ...] = Field((), max_length=MAX_PARTS + 1)
    """Edges of those classes; each includes its lower edge, and the last its upper one too. By
    default each value is a class, or else the sample is cut in thirds."""
    modes_range: Range | None = None
    """The stretch of `sort_by` whose spectrum is flattened, to test Zmax for two modes. By default
    all of it that holds enough events."""

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        edges = self.split_edges
        if edges and (not self.split_by or len(edges) < 3 or list(edges) != sorted(set(edges))):
            raise ValueError("split_edges needs split_by, and three or more rising values")
        return self


class Caloric(Section):
    """The caloric curve and the event temperatures."""

    thermometer: Thermometer = "quadrupole d"
    """It gives the caloric curve, T_ap and the heat capacity."""
    range: Range | None = None
    """The stretch of Ex/A, in MeV, whose bins are used. By default all that hold enough probes."""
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
    steps: int = Field(2000, ge=10, le=200_000)
    """Adam steps."""
    compare_layers: tuple[tuple[Width, Width], ...] = Field(((16, 8), (64, 32)), max_length=8)
    """Other sizes to train once each, to show how much the latent variable depends on size."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.restarts * max(self.layers) > _MAX_NEURONS:
            raise ValueError(f"restarts × the widest layer is over the limit of {_MAX_NEURONS:,}")
        return self


class Confusion(Section):
    """The confusion scan."""

    thresholds: int = Field(40, ge=7, le=200)
    """Evenly spaced over the central 99% of the sample."""
    network: Literal["auto", "separate", "shared", "ideal"] = "auto"
    """One network per threshold, as in the paper, which is ten times slower; one trunk with a head
    for each; or the ideal classifier alone. `auto` is `shared`."""
    layers: tuple[Width, ...] = Field((100, 100), min_length=1, max_length=8)
    """Neurons in each hidden layer."""
    max_steps: int = Field(10_000, ge=10)
    """The most Adam steps."""
    tolerance: float = Field(0.01, ge=0)
    """Training ends once the posterior's divergence from the prior changes by less than this share
    per 250 steps, over the last 300; 0 takes every step."""
    test_runs: int = Field(10, ge=2, le=1000)
    """Each with its own test events and its own draw of the weights."""
    test_events: int = Field(1000, ge=10, le=100_000)
    """Events in each test run; 10 million at most in all runs together."""
    parabola: Literal["neighbours", "lowest"] = "neighbours"
    """Fit the lowest point and its four neighbours, or literally the five lowest."""
    inputs: Names = Field(("zm",), min_length=1)
    """`zm`, `kinetic_spectra`, and names of per-event columns of `events.root`."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.test_runs * self.test_events > _MAX_TEST_EVENTS:
            raise ValueError(f"test_runs × test_events is over the limit of {_MAX_TEST_EVENTS:,}")
        weights = sum(a * b for a, b in pairwise((_USUAL_FEATURES, *self.layers, 1)))
        if self.network == "separate" and self.thresholds * weights > _MAX_WEIGHTS:
            raise ValueError(
                f"separate networks of this size are over the limit of {_MAX_WEIGHTS:,} weights. "
                "Use fewer thresholds or neurons, or network = 'shared'"
            )
        return self


class FigureChoices(Section):
    """Changes to one figure, by its name in `plots/`: `[figures.charts.confusion]`."""

    panels: str = Field("", pattern="^[a-z]*$")
    """The letters of the panels to keep, in order, such as `"ca"`. By default all."""
    x_range: Range | None = None
    """Of every panel that is kept."""
    y_range: Range | None = None
    """Of every panel that is kept."""
    legend: Literal["below", "inside", "none"] = "below"
    """`inside` puts it in the first panel."""
    rename: dict[str, str] = Field({}, max_length=50)
    """New texts for entries of the legend, by those in the figure's CSV; `""` leaves one out."""


class Figures(Section):
    """How the figures look."""

    label: str = Field("", max_length=40)
    """The experiment's name, above every figure."""
    width: Literal["auto", "one-column", "two-column"] = "auto"
    """`auto` gives single panels one column, and the others two."""
    charts: dict[str, FigureChoices] = Field({}, max_length=100)
    """Panels, ranges and legends of single figures; see the next table."""

    @field_validator("charts")
    @classmethod
    def _known(cls, charts: dict[str, FigureChoices]) -> dict[str, FigureChoices]:
        for name in charts:
            if name.removeprefix("split_") not in FIGURES and not name.startswith("source_fits_"):
                raise ValueError(f"there is no figure '{name}'. {suggestion(name, FIGURES)}")
        return charts
