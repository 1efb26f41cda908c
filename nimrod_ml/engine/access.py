"""Reaching the inputs of a plan, with retries for storage that fails now and then."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import tenacity

from nimrod_ml.config.model import Config
from nimrod_ml.core.events import Events
from nimrod_ml.detector.filter import filtered
from nimrod_ml.engine.plan import Input, Segment
from nimrod_ml.errors import InputError
from nimrod_ml.io.arrays import array_fingerprint
from nimrod_ml.io.columns import Reader
from nimrod_ml.io.decoder import EventDecoder
from nimrod_ml.io.inputs import fingerprint
from nimrod_ml.io.opening import open_input
from nimrod_ml.io.tally import Tally

ATTEMPTS = 4
FIRST_WAIT = 0.5  # seconds, doubled after each attempt
_PLANNING_THREADS = 16  # they wait on storage, not on the processor
Item = TypeVar("Item")
Value = TypeVar("Value")


def retried(item: Input, action: Callable[[], Value]) -> Value:
    """Carry out something that reads `item`, trying again after an I/O error."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OSError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=FIRST_WAIT),
        before_sleep=tenacity.before_sleep_log(logging.getLogger(__name__), logging.WARNING),
        reraise=True,
    )
    try:
        return retrying(action)
    except OSError as error:
        raise InputError(
            f"{item.location} could not be read in {ATTEMPTS} attempts: {error}"
        ) from error


def digest_of(item: Input, arrays: Mapping[int, Any]) -> tuple[int, str]:
    """The size of an input, and a digest of it and its friends."""
    if item.reaction in arrays:
        return array_fingerprint(arrays[item.reaction])
    size, digest = fingerprint(item.location)
    return size, "+".join([digest, *(fingerprint(f)[1] + f.tree for f in item.friends)])


@dataclass(frozen=True)
class Access:
    """The inputs, and any arrays that were handed over in place of a reaction's files."""

    config: Config
    inputs: tuple[Input, ...]
    arrays: Mapping[int, Any]

    def open(self, file: int) -> AbstractContextManager[Reader]:
        item = self.inputs[file]
        event = self.config.reactions[item.reaction].branches.event
        return open_input(item.location, event, item.friends, self.arrays.get(item.reaction))

    @cached_property
    def _decoders(self) -> list[EventDecoder]:
        config, neutrons = self.config, self.config.source.neutrons
        # The filter's neutron ball needs the neutrons to count them.
        return [
            EventDecoder(
                own, config.folder, neutrons == "measured" or (neutrons == "counted" and own.filter)
            )
            for own in config.reactions
        ]

    def events(self, segment: Segment) -> Iterator[tuple[Events, Tally]]:
        """A segment's events as they were detected, a chunk at a time, and what was noticed."""
        config, reaction = self.config, self.inputs[segment.file].reaction
        with self.open(segment.file) as reader:
            chunks = self._decoders[reaction].read(
                reader, segment.file, segment.start, segment.stop
            )
            for events, tally in chunks:
                if config.reactions[reaction].filter and config.detector:
                    yield filtered(events, config.detector, config.seed), tally
                else:
                    yield events, tally

    def has_changed(self, file: int) -> bool:
        """Whether a file is no longer what was planned."""
        item = self.inputs[file]
        return item.reaction not in self.arrays and digest_of(item, {})[1] != item.digest


def side_by_side(function: Callable[[Item], Value], items: list[Item]) -> list[Value]:
    """Map over files in threads, stopping at the first error."""
    pool = ThreadPoolExecutor(_PLANNING_THREADS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
