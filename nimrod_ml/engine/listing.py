"""From the patterns of a config to its input files, each known by its content."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nimrod_ml.config.model import Config
from nimrod_ml.engine.access import digest_of, retried, side_by_side
from nimrod_ml.engine.plan import Input, Workspace
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.io.columns import IndexedReader
from nimrod_ml.io.inputs import Location, check_file_count, expand
from nimrod_ml.io.opening import open_input


def find_inputs(config: Config, arrays: Mapping[int, Any], skip_bad: bool) -> tuple[Input, ...]:
    """Every input in order. A reaction in `arrays` has that array in place of its files."""
    return _identified(_listed(config, arrays), arrays, skip_bad)


def _listed(config: Config, arrays: Mapping[int, Any]) -> list[Input]:
    folder, inputs = Path(config.folder), []
    for index, reaction in enumerate(config.reactions):
        if reaction.is_planned:
            raise ConfigError(f"reactions.{index} names no files, and [branches] is missing.")
        if index in arrays:
            inputs.append(Input(index, Location(f"the array of reaction {index}")))
            continue
        if not reaction.files:
            raise ConfigError(f"reactions.{index}.files names no file.")
        files = [location for pattern in reaction.files for location in expand(pattern, folder)]
        check_file_count(len(inputs) + len(files))
        friends = []
        for pattern in reaction.friends:
            beside = [Location(file.path, pattern[1:]) for file in files]
            friends.append(beside if pattern.startswith(":") else expand(pattern, folder))
            if len(friends[-1]) != len(files):
                raise ConfigError(
                    f"The friend '{pattern}' matches {len(friends[-1])} files, and must match one "
                    f"for each of the {len(files)} inputs."
                )
        inputs += [
            Input(index, file, tuple(own)) for file, *own in zip(files, *friends, strict=True)
        ]
    return inputs


def _identified(listed: list[Input], arrays: Mapping[int, Any], skip: bool) -> tuple[Input, ...]:
    def identify(item: Input) -> Input:
        try:
            size, digest = retried(item, lambda: digest_of(item, arrays))
        except InputError as error:
            if not skip:
                raise
            return replace(item, lost=str(error))
        return replace(item, size=size, digest=digest)

    inputs = side_by_side(identify, listed)
    seen: dict[str, list[Input]] = {}
    for item in inputs:
        earlier = seen.setdefault(item.digest.partition("+")[0], []) if item.digest else []
        for other in earlier:
            trees = {i.location.tree.lstrip("/").partition(";")[0] for i in (item, other)}
            if (len(trees) == 1 or "" in trees) and not _is_empty(item, arrays):
                raise ConfigError(
                    f"{other.location} and {item.location} are the same file, or copies of it, "
                    "so its events would be counted twice. List it once."
                )
        earlier.append(item)
    return tuple(inputs)


def _is_empty(item: Input, arrays: Mapping[int, Any]) -> bool:
    with suppress(InputError), open_input(item.location, array=arrays.get(item.reaction)) as reader:
        return isinstance(reader, IndexedReader) and reader.entries == 0
    return False


def refuse_own_outputs(inputs: tuple[Input, ...], workspace: Workspace) -> None:
    """Refuse an input that this run would write over."""
    outputs = {(workspace.out / name).resolve() for name in ("events.root", "results.root")}
    sizes = {path.stat().st_size for path in outputs if path.exists()}
    for item in inputs:
        if item.size in sizes and Path(item.location.path).resolve() in outputs:
            raise ConfigError(f"The input {item.location.path} would be overwritten. Change --out.")
