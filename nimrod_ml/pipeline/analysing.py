"""From ``events.root`` to the results."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nimrod_ml.config.loading import ConfigLike, load_config
from nimrod_ml.config.model import Config
from nimrod_ml.core.progress import stage
from nimrod_ml.core.records import Array, Curve
from nimrod_ml.core.resampling import binned_moments
from nimrod_ml.errors import ConfigError
from nimrod_ml.networks.runtime import start_tensorflow
from nimrod_ml.pipeline.event_file import EventFile, open_events, read_reduction
from nimrod_ml.pipeline.measuring import Headline, Survey
from nimrod_ml.pipeline.network_inputs import network_sample
from nimrod_ml.pipeline.reducing import reduce
from nimrod_ml.pipeline.systematics import analysis_variations
from nimrod_ml.pipeline.trained import save_networks
from nimrod_ml.publish.outputs import publish
from nimrod_ml.publish.root_objects import write_root_results
from nimrod_ml.results import analysis as stored
from nimrod_ml.results.analysis import Results
from nimrod_ml.results.latent import Latent
from nimrod_ml.results.reduction import Reduction
from nimrod_ml.results.uncertainty import combined
from nimrod_ml.thermometry.thermometers import ALBERGO, QUADRUPOLE_PROBES
from nimrod_ml.transition.confusion import Scan, run_scans, threshold_grid
from nimrod_ml.transition.controls import run_controls
from nimrod_ml.transition.parabola import POINTS
from nimrod_ml.transition.sample import Sample
from nimrod_ml.version import __version__

_LIBRARIES = (
    "awkward",
    "hist",
    "iminuit",
    "mplhep",
    "numba",
    "numpy",
    "periodictable",
    "scipy",
    "tensorflow",
    "tensorflow-probability",
    "uproot",
)
_LATENT_THRESHOLDS = 10
_MAX_NETWORK_EVENTS = 500_000  # more would change no vote that the test runs could see


def run(
    config: ConfigLike, out: str | os.PathLike[str], *, threads: int | None = None, **reading: Any
) -> Results:
    """The whole analysis: `reduce`, which takes the other keywords, and then `analyse`."""
    settings = load_config(config)
    reduce(settings, out, threads=threads, **reading)
    return analyse(settings, out, threads=threads)


def analyse(
    config: ConfigLike, out: str | os.PathLike[str], *, threads: int | None = None
) -> Results:
    """Analyse ``out/events.root``, and write the results, networks and figures beside it."""
    settings, folder = load_config(config), Path(out)
    reduction = read_reduction(folder)
    _require_same_reduction(settings, reduction, folder)
    # The matrices are small: BLAS threads would only spin, and make sums depend on their number.
    with threadpool_limits(1), open_events(folder) as events:
        results = _analysed(events, reduction, settings, folder, threads)
    stored.save_results(results, folder)
    publish(results, folder)
    return results


def _require_same_reduction(config: Config, reduction: Reduction, folder: Path) -> None:
    asked, made = config.reduction_settings(), reduction.config.reduction_settings()
    if differing := [name for name in asked if asked[name] != made[name]]:
        raise ConfigError(
            f"{folder / 'events.root'} was reduced with other settings of {' and '.join(differing)}"
            " (branches and units count as a reaction's). Run `reduce` again, or use `run`."
        )


def _analysed(
    events: EventFile, reduction: Reduction, config: Config, out: Path, threads: int | None
) -> Results:
    advance = stage("Measuring temperatures, signals and controls", 4)
    survey = Survey(events, reduction, config)
    sample, thermometers, replicates = survey.sample, survey.thermometers, survey.replicates
    features = network_sample(events, sample, config)
    advance()
    headline = Headline(
        survey, survey.caloric(config.caloric), config.confusion.thresholds, replicates
    )
    uncertainties = combined(headline.estimates(), list(analysis_variations(headline)), False)
    advance()
    grid = threshold_grid(sample, config.confusion.thresholds)
    controls = run_controls(sample, survey.cells, grid, replicates, config.seed)
    advance()
    curves = {f"quadrupole {probe}": thermometers.quadrupole(probe) for probe in QUADRUPOLE_PROBES}
    curves |= {f"Albergo {name}": thermometers.albergo(name, replicates) for name in ALBERGO}
    signals = survey.signals()
    advance()

    scans, latent, per_event = _train(survey, features, headline.t_ap, out, threads)
    shown = slice(None, None, max(10, len(sample.row) // 4000))
    results = Results(
        format_version=stored.RESULTS_FORMAT,
        seed=config.seed,
        simulated=any(r.simulated for c in (config, reduction.config) for r in c.reactions),
        events=reduction.events,
        transition=survey.transition,
        transition_in_temperature=headline.in_temperature(),
        confusion=scans,
        controls=controls,
        caloric=headline.caloric,
        heat_capacity=headline.heat_capacity,
        uncertainties=uncertainties,
        thermometers=curves,
        event_temperatures=stored.EventTemperatures(
            int(np.isnan(headline.t_ap).sum()),
            sample.control[shown].round(3),
            headline.t_ap[shown].round(3),
        ),
        signals=signals,
        latent=latent,
        calorimetry_check=_calorimetry_check(events, sample),
        fits=reduction.fits,
        neutron_temperature=reduction.neutron_temperature,
        config=config.shareable(),
        inputs=reduction.inputs,
        provenance=stored.Provenance(
            __version__, {n: version(n) for n in _LIBRARIES}, reduction.key
        ),
    )
    write_root_results(out / "results.root", results, thermometers, sample, per_event)
    return results


def _train(
    survey: Survey, features: Sample, t_ap: Array, out: Path, threads: int | None
) -> tuple[dict[str, Scan], Latent, dict[str, Array]]:
    advance = stage("Training the networks", 3)
    start_tensorflow(threads)
    from nimrod_ml.pipeline.encoding import describe_latent, encode

    advance()
    config, sample = survey.config, survey.sample
    encoding = encode(sample, config.autoencoder, config.seed)
    latent = encoding.latent[sample.row]
    advance()
    some = slice(None, None, -(-len(t_ap) // _MAX_NETWORK_EVENTS))
    axes = {"ex_per_a": (features := features.where(some))}
    if np.isfinite(t_ap).any():
        axes["t_ap"] = features.along(t_ap[some])
    if len(np.unique(encoding.latent)) > 2 * POINTS:
        axes["latent"] = features.along(latent[some])
    grids = {
        name: threshold_grid(
            own, _LATENT_THRESHOLDS if name == "latent" else config.confusion.thresholds
        )
        for name, own in axes.items()
    }
    pairs = [(axes[name], grids[name]) for name in axes]
    found, classifiers = run_scans(pairs, config.confusion, config.seed, threads)
    scans = dict(zip(axes, found, strict=True))
    arrays, trained = (classifiers.arrays(), grids) if classifiers else ({}, {})
    save_networks(out, encoding.network, arrays, trained, config.confusion.inputs, config.seed)
    along = scans.pop("latent", None)
    described = describe_latent(sample, t_ap, encoding, grids["ex_per_a"], along, survey.replicates)
    advance()
    per_event = {
        "t_ap": t_ap,
        "latent": latent,
        "loss": encoding.loss[sample.row],
        "is_test": sample.is_test,
    }
    return scans, described, per_event


def _calorimetry_check(events: EventFile, sample: Sample) -> Curve | None:
    if "ex_true" in events.names:
        truth = events.column("ex_true")
    elif "ex_calorimetry" in events.names:
        truth = sample.control
    else:
        return None
    measured = (
        events.column("ex_calorimetry") if "ex_calorimetry" in events.names else sample.control
    )
    some = slice(None, None, max(1, len(truth) // 200_000))
    if not np.isfinite(truth[some]).any():
        return None
    x, _, mean, width = binned_moments(truth[some], [measured[some]], sample.weight[some])
    return Curve(x, mean, width)
