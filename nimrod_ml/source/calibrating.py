"""The fit stage: what each reaction's selector learns from a sample of its events."""

from collections.abc import Sequence

from nimrod_ml.config.model import Config
from nimrod_ml.core.progress import stage
from nimrod_ml.source.record import Calibration
from nimrod_ml.source.selectors import Sample, selector_for


def needs_sample(config: Config) -> bool:
    """Whether a reduction with this config has a fit stage."""
    return selector_for(config, 0).needs_sample


def calibrate(config: Config, samples: Sequence[Sample], threads: int | None) -> list[Calibration]:
    """One calibration for each reaction, from its own sample alone."""
    if not needs_sample(config):
        return [Calibration() for _ in samples]
    advance, calibrations = stage("Fitting the sources", len(samples)), []
    for reaction, sample in enumerate(samples):
        calibrations.append(selector_for(config, reaction).calibrate(sample))
        advance()
    return calibrations
