"""Reaching the inputs of a plan, with retries for storage that fails now and then."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import tenacity

from nimrod_ml.config.model import Config
from nimrod_ml.core.events import Events
from nimrod_ml.detector.filter import filtered
from nimrod_ml.engine.plan import Edition, Input, Segment
from nimrod_ml.errors import StorageError
from nimrod_ml.io.arrays import array_fingerprint
from nimrod_ml.io.columns import Reader
from nimrod_ml.io.decoder import EventDecoder
from nimrod_ml.io.finding import InputFile
from nimrod_ml.io.inputs import ROOT_MAGIC, Location, fingerprint, opened
from nimrod_ml.io.repeats import Marker, marks_for_each
from nimrod_ml.io.tally import Tally

log = logging.getLogger(__name__)
ATTEMPTS = 4
FIRST_WAIT = 0.5  # seconds, doubled after each attempt
_PLANNING_THREADS = 16  # they wait on storage, not on the processor
_WAITING_FILES = 1024  # each holds memory, and any error of its own, until its turn


def retried[Value](item: InputFile, action: Callable[[], Value]) -> Value:
    """Carry out something that reads `item`, trying again after an I/O error."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OSError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=FIRST_WAIT),
        before_sleep=lambda _: log.warning("Reading %s has failed; trying again.", item.location),
        reraise=True,
    )
    try:
        return retrying(action)
    except OSError as error:
        raise StorageError(
            f"{item.location} could not be read in {ATTEMPTS} attempts: {error.strerror or error}"
        ) from error


def digest_of(item: Input, arrays: Mapping[int, Any]) -> tuple[int, str]:
    """The size of an input, and a digest of it and its friends."""
    if item.reaction in arrays:
        return array_fingerprint(arrays[item.reaction])
    size, digest = fingerprint(item.location)
    return size, "+".join([digest, *(fingerprint(f)[1] + f.tree for f in item.locations[1:])])


def _sampled(item: InputFile) -> list[Location]:
    """The local files whose digest is of samples only."""

    def is_root(location: Location) -> bool:
        with opened(location) as stream:
            return stream.read(len(ROOT_MAGIC)) == ROOT_MAGIC

    return [own for own in item.locations if not own.is_remote and is_root(own)]


def edition_of(item: InputFile, largest_read: int) -> tuple[Edition, ...]:
    """Files of up to `largest_read` bytes are read whole; the others are known by their time."""
    editions = []
    for location in _sampled(item):
        status = Path(location.path).stat()
        content = fingerprint(location, whole=True)[1] if status.st_size <= largest_read else ""
        editions.append(Edition(status.st_mtime_ns, content))
    return tuple(editions)


def _is_edited(location: Location, planned: Edition) -> bool:
    if Path(location.path).stat().st_mtime_ns == planned.modified:
        return False
    return not planned.content or fingerprint(location, whole=True)[1] != planned.content


@dataclass(frozen=True)
class Access:
    """The inputs, and any arrays that were handed over in place of a reaction's files."""

    config: Config
    inputs: tuple[Input, ...]
    arrays: Mapping[int, Any]

    def open(self, file: int) -> AbstractContextManager[Reader]:
        item = self.inputs[file]
        return item.open(self.config.reactions[item.reaction], self.arrays.get(item.reaction))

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

    def marker(self) -> Marker:
        """What samples the events of a segment, so that those read twice can be found."""
        return Marker(marks_for_each(len(self.inputs)))

    def events(
        self, segment: Segment, marker: Marker | None = None
    ) -> Iterator[tuple[Events, Tally]]:
        """A segment's events as they were detected, a chunk at a time, and what was noticed."""
        config, reaction = self.config, self.inputs[segment.file].reaction
        with self.open(segment.file) as reader:
            chunks = self._decoders[reaction].read(
                reader, segment.file, segment.start, segment.stop
            )
            for events, tally in chunks:
                if marker:
                    marker.add(events)
                if config.reactions[reaction].filter and config.detector:
                    yield filtered(events, config.detector, config.seed), tally
                else:
                    yield events, tally

    def has_changed(self, file: int) -> bool:
        """Whether a file is no longer what was planned."""
        item = self.inputs[file]
        if item.reaction in self.arrays:
            return False
        return digest_of(item, {})[1] != item.digest or any(
            map(_is_edited, _sampled(item), item.edition, strict=False)
        )


def side_by_side[Item, Value](function: Callable[[Item], Value], items: list[Item]) -> list[Value]:
    """Map over files in threads, stopping at the first error."""
    pool, values = ThreadPoolExecutor(_PLANNING_THREADS), list[Value]()
    try:
        for start in range(0, len(items), _WAITING_FILES):
            values += pool.map(function, items[start : start + _WAITING_FILES])
    finally:
        pool.shutdown(cancel_futures=True)
    return values


def for_each[Value](function: Callable[[InputFile], Value], files: list[InputFile]) -> list[Value]:
    """Do something that reads each file, side by side and with retries."""
    return side_by_side(lambda file: retried(file, lambda: function(file)), files)
