"""From the patterns of a reaction to its files, each with what must be read along with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from nimrod_ml.config.reading import Branches, Reaction
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import IndexedReader, Reader
from nimrod_ml.io.friends import paired
from nimrod_ml.io.inputs import Location, check_file_count, expand
from nimrod_ml.io.opening import open_input, with_trailing_trees
from nimrod_ml.io.remote import split_url
from nimrod_ml.io.tables import TableReader
from nimrod_ml.io.tree_links import StoredFriend, TreeLinks
from nimrod_ml.io.ttree import TTreeReader

# Applies a function to each file. The engine does that in threads, with retries.
type ForEach = Callable[[Callable[[Any], Any], list[Any]], list[Any]]


@dataclass(frozen=True)
class InputFile:
    """One file of a reaction or model."""

    location: Location
    friends: tuple[Location, ...] = ()
    starts_midway: bool = False
    """Its first rows end the last event of another table."""
    sequel: tuple[Location, ...] = ()
    """The table in which its own last event goes on, and that table's friends."""

    @property
    def locations(self) -> tuple[Location, ...]:
        """Of everything that is read for it."""
        return self.location, *self.friends, *self.sequel

    @contextmanager
    def open(self, reaction: Reaction, array: Any = None) -> Iterator[Reader]:
        with open_input(self.location, reaction, self.friends, array) as reader:
            if isinstance(reader, TableReader):
                reader.starts_midway = self.starts_midway
                if self.sequel:
                    reader.open_sequel = partial(
                        open_input, self.sequel[0], reaction, self.sequel[1:]
                    )
            yield reader


def find_files(reaction: Reaction, folder: Path, for_each: ForEach) -> list[InputFile]:
    """A reaction's files in order, with their friends. A file that is bad is refused later."""

    def matching(*patterns: str) -> list[Location]:
        found = for_each(
            lambda file: with_trailing_trees(expand(file.location.path, folder)),
            [InputFile(Location(pattern)) for pattern in patterns],
        )
        return [location for own in found for location in own]

    check_file_count(len(reaction.files))
    locations = matching(*reaction.files)
    check_file_count(len(locations))
    friends = [
        [Location(own.path, pattern[1:]) for own in locations]
        if pattern.startswith(":")
        else paired(locations, matching(pattern), pattern)
        for pattern in reaction.friends
    ]
    return [InputFile(own, tuple(others)) for own, *others in zip(locations, *friends, strict=True)]


def linked[File: InputFile](files: list[File], reaction: Reaction, for_each: ForEach) -> list[File]:
    """The files with the friends that they store, and with events that span two of them noted."""
    with_stored = partial(_with_stored_friends, reaction=reaction)
    if for_each(with_stored, files[:1]) != files[:1]:  # the others are opened only if they must be
        files = for_each(with_stored, files)
    return _with_sequels(files, reaction, for_each) if reaction.branches.event else files


def _with_stored_friends[File: InputFile](file: File, reaction: Reaction) -> File:
    """Adds the friends, of those saved with ``AddFriend``, that have a needed branch."""
    wanted, missing = reaction.branches.columns_named, []
    needed: list[Location] = []
    unreadable: list[Location] = []
    as_stored = reaction.model_copy(update={"branches": Branches()})  # with no grouping of rows
    with suppress(InputError), open_input(file.location, as_stored, file.friends) as reader:
        if not isinstance(reader, TTreeReader):
            return file
        missing = [own for name in wanted for own in reader.lacking(name)]
        for stored in TreeLinks(reader.tree, reader.label).friends if missing else ():
            place = _place_of(stored, file.location)
            try:
                with open_input(place) as friend:
                    if not isinstance(friend, IndexedReader):
                        continue
                    friend.alias = place.alias
                    if supplied := list(filter(friend.owner, missing)):
                        missing = [name for name in missing if name not in supplied]
                        needed.append(place)
            except InputError:
                unreadable.append(place)
    # One that cannot be read is refused with its own cause, if a branch may be in it.
    return replace(file, friends=(*file.friends, *needed, *(unreadable if missing else ())))


def _place_of(friend: StoredFriend, main: Location) -> Location:
    """The path as it was typed, seen from the main file; or else that name beside the main file."""
    host, path, query = split_url(main.path) if main.is_remote else ("", main.path, "")
    folder, _, name = path.rpartition("/")
    own_name = split_url(friend.file)[1].rpartition("/")[2] or name
    found = f"{host}{folder}/{own_name}{query}"
    if friend.file and not main.is_remote and (as_typed := Path(folder) / friend.file).is_file():
        found = str(as_typed)
    return Location(found, friend.tree, friend.alias)


def _with_sequels[File: InputFile](
    files: list[File], reaction: Reaction, for_each: ForEach
) -> list[File]:
    """Where the numbering goes on from table to table, an event can lie in two of them."""

    def event_number(file: InputFile, last: bool) -> tuple[float, ...] | None:
        with suppress(InputError), file.open(reaction) as reader:
            return reader.event_number(last) if isinstance(reader, TableReader) else None
        return None

    firsts = for_each(partial(event_number, last=False), files) if len(files) > 1 else []
    in_order = sorted((first, index) for index, first in enumerate(firsts) if first is not None)
    # With one number at the start of two tables, each is numbered on its own.
    if len({first for first, _ in in_order}) < len(in_order):
        return files
    lasts = for_each(partial(event_number, last=True), [files[i] for _, i in in_order[:-1]])
    files = list(files)
    for ((_, one), (first, other)), last in zip(pairwise(in_order), lasts, strict=True):
        if last == first:
            files[one] = replace(files[one], sequel=(files[other].location, *files[other].friends))
            files[other] = replace(files[other], starts_midway=True)
    return files
