"""From a TOML file or a dict, and ``key.path=value`` overrides, to typed settings."""

import copy
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from nimrod_ml.config.base import Section
from nimrod_ml.config.model import Config
from nimrod_ml.core.files import read_text, without_secrets
from nimrod_ml.errors import ConfigError

type ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]


def load_config(config: ConfigLike, overrides: Iterable[str] = ()) -> Config:
    """Read and check an analysis config.

    Parameters
    ----------
    config
        The path of a TOML file, a dict of the same shape, or a `Config`.
    overrides
        Texts such as ``"source.charge=13"`` or ``"reactions.0.beam_energy=35"``.
    """
    start = Path()
    if isinstance(config, Config):
        table = config.model_dump(mode="json")
        for reaction in table["reactions"]:  # what was inherited must follow an override
            for name in ("branches", "units"):
                own = reaction[name]
                reaction[name] = {key: own[key] for key in own if own[key] != table[name][key]}
    elif isinstance(config, Mapping):
        table = copy.deepcopy(dict(config))
    else:
        table, start = read_toml(Path(config)), Path(config).parent
    loaded = validated(Config, table, overrides)
    return loaded.model_copy(update={"folder": str((start / loaded.folder).absolute())})


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a TOML file."""
    try:
        text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
        return tomllib.loads(text)
    except (OSError, tomllib.TOMLDecodeError) as error:
        numbers = re.findall(r"\(at line (\d+)", str(error))
        shown = "".join("\n  " + text.split("\n")[int(number) - 1][:200] for number in numbers)
        message = f"Cannot read the config {path}: {error}{shown}"
        raise ConfigError(without_secrets(message)) from error


def validated[Settings: Section](
    model: type[Settings], table: dict[str, Any], overrides: Iterable[str]
) -> Settings:
    """Apply the overrides to `table` and check it against `model`."""
    for override in overrides:
        _override(table, override)
    for name, field in model.model_fields.items():
        # A table whose default is filled in (a simulated emitter) can be changed key by key.
        if isinstance(field.default, BaseModel) and isinstance(table.get(name), dict):
            table[name] = field.default.model_dump(exclude_unset=True) | table[name]
    try:
        return model.model_validate(table)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'config'}: "
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()
            if fault["type"] != "too_short" or error.error_count() == 1
        ]
        raise ConfigError("The config is not valid.\n  " + "\n  ".join(faults)) from error


def _override(table: dict[str, Any], override: str) -> None:
    path, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"'{override}' should look like source.charge=13.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # the shell has eaten the quotes of a string
    *parents, last = path.strip().split(".")
    node: Any = table
    try:
        for key in parents:
            own = _key_in(node, key)
            node = node[own] if isinstance(node, list) else node.get(own) or _add(node, own)
        node[_key_in(node, last)] = value
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"'{path}' does not lead to a setting. Lists take an index: reactions.0.beam_energy."
        ) from error


def _key_in(node: Any, key: str) -> Any:
    """A list's index, or the key as the table already spells it."""
    if isinstance(node, list):
        return int(key)
    return key if key in node else next((own for own in node if own.lower() == key.lower()), key)


def _add(table: dict[str, Any], key: str) -> Any:
    table[key] = {}
    return table[key]
