"""What every table of the config has in common."""

from typing import Any, Literal, TypeAliasType, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator

from nimrod_ml.errors import suggestion


def choices_of(annotation: Any) -> list[str]:
    """The words that a field of this type accepts."""
    if isinstance(annotation, TypeAliasType):
        return choices_of(annotation.__value__)
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for inner in get_args(annotation) for word in choices_of(inner)]


class Section(BaseModel):
    """A frozen table. Keys and words are read in any letter case; unknown keys are refused."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        spellings = {name.lower(): name for name in cls.model_fields}
        respelt = {}
        for key, value in table.items():
            name = spellings.get(str(key).lower())
            if name is None:
                raise ValueError(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}")
            if name in respelt:
                raise ValueError(f"the key '{name}' is given twice")
            words = {w.lower(): w for w in choices_of(cls.model_fields[name].annotation)}
            respelt[name] = words.get(value.strip().lower(), value) if type(value) is str else value
        return respelt
