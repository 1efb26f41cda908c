"""Reading the files of ``[[models]]``."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nimrod_ml.config.model import Config, check_forms
from nimrod_ml.config.reading import Model, Reaction
from nimrod_ml.core.events import Events
from nimrod_ml.errors import ConfigError, TooFewEventsError
from nimrod_ml.io import plausibility
from nimrod_ml.io.decoder import EventDecoder
from nimrod_ml.io.inputs import Location, expand, fingerprint
from nimrod_ml.io.opening import open_input
from nimrod_ml.io.tally import Tally
from nimrod_ml.simulation.models import ModelSample

log = logging.getLogger(__name__)
MAX_MODEL_PARTICLES = 12_000_000  # about 200 MB; events beyond are not read
_FEWEST_EVENTS = 100


def _locations(model: Model, folder: str) -> list[Location]:
    return [location for pattern in model.files for location in expand(pattern, Path(folder))]


def model_digests(config: Config) -> list[str]:
    """Of the files that the assignment learns from."""
    return [
        fingerprint(location)[1] + location.tree
        for model in config.training_models
        for location in _locations(model, config.folder)
    ]


def read_model(model: Model, like: Reaction, folder: str) -> ModelSample:
    """The usable events of a model of the reaction `like`, taken evenly from its files."""
    reaction, locations = model.as_reaction(like), _locations(model, folder)
    try:
        check_forms(reaction)
    except ValueError as error:
        raise ConfigError(f"The model '{model.name}': {error}") from error
    decoder, parts, total = EventDecoder(reaction, folder, keep_neutrons=True), [], Tally()
    for file, location in enumerate(locations):
        room = MAX_MODEL_PARTICLES // len(locations)
        with open_input(location, reaction.branches.event) as reader:
            for events, tally in decoder.read(reader, file):
                total.add(tally)
                parts.append(
                    events.take(np.flatnonzero(events.usable & (events.particles.counts > 0)))
                )
                room -= len(events.particles.z)
                if room <= 0:
                    log.info(
                        "Only the first %d events of %s are used.", events.entry[-1] + 1, location
                    )
                    break
    if plausibility.too_many_unphysical(total):
        raise plausibility.unphysical_error(f"the model '{model.name}'", reaction, total, total)
    plausibility.check_units(
        f"The model '{model.name}'", reaction, total, needs_beam=not model.at_rest
    )
    if sum(map(len, parts)) < _FEWEST_EVENTS:
        raise TooFewEventsError(
            f"The model '{model.name}' has too few events: it needs {_FEWEST_EVENTS}."
        )
    events = Events.joined(parts)
    return ModelSample(model, replace(events, entry=np.arange(len(events))))


def read_models(config: Config, models: Sequence[Model]) -> list[ModelSample]:
    """Some of the config's models."""
    return [
        read_model(model, config.reactions[model.reaction or 0], config.folder) for model in models
    ]


def models_to_compare(config: Config) -> list[ModelSample]:
    """All of the config's models, if it has a response to use them in."""
    return read_models(config, config.models if config.wants_response else [])
