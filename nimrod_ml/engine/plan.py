"""The list of tasks of a reduction, and where their results go."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import xxhash
from pydantic import TypeAdapter, ValidationError

from nimrod_ml.config.model import Config
from nimrod_ml.core.files import write_file
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.io.finding import InputFile
from nimrod_ml.version import __version__

# The first pass keeps a sample of the events, whose spectra the fit stage learns from.
type Stage = Literal["spectra", "reduce"]
PLAN_FORMAT = 1
_PLAN_HEADS = (b'{"config":{"seed"', b"")


def key_of(*parts: Any) -> str:
    """A digest of plain data."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


@dataclass(frozen=True)
class Edition:
    """What shows an edit of a local ROOT file that the samples of its digest miss."""

    modified: int
    """The time, in nanoseconds."""
    content: str
    """A digest of every byte, if the file is small enough."""


@dataclass(frozen=True, kw_only=True)
class Input(InputFile):
    """One file, known by its content."""

    reaction: int
    size: int = 0
    digest: str = ""
    edition: tuple[Edition, ...] = ()
    """Of each of its local ROOT files."""
    lost: str = ""
    """Why it is being skipped, if it is."""

    @property
    def identity(self) -> tuple[object, ...]:
        """What decides its events, wherever it lies."""
        edition = [own.content or own.modified for own in self.edition]
        return self.reaction, self.location.tree, self.digest, edition, self.starts_midway

    def shareable(self) -> Input:
        """Without any tokens in its URLs."""
        if not any(own.is_remote for own in self.locations):
            return self
        location, *friends = (replace(own, path=own.name) for own in (self.location, *self.friends))
        sequel = tuple(replace(own, path=own.name) for own in self.sequel)
        return replace(self, location=location, friends=tuple(friends), sequel=sequel)


@dataclass(frozen=True)
class Segment:
    """A range of entries of one input; a `stop` of None is its end."""

    file: int
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Task:
    """Work for one slot. Its key changes with anything that would change its result."""

    stage: Stage
    segments: tuple[Segment, ...]
    key: str


@dataclass(frozen=True)
class Plan:
    """Everything a task needs to know."""

    config: Config
    inputs: tuple[Input, ...]
    skip_bad_files: bool
    tasks: dict[Stage, tuple[Task, ...]]
    key: str
    """Of the events that result, however the work is split."""
    fit_key: str
    side_digests: dict[str, list[str]] = field(default_factory=dict)
    """Of the other files that decide the events: the geometry tables, and the training models."""
    version: str = __version__
    format_version: int = PLAN_FORMAT

    def shareable(self) -> Plan:
        """Without any tokens in its URLs."""
        inputs = tuple(item.shareable() for item in self.inputs)
        return replace(self, config=self.config.shareable(), inputs=inputs)


def _model_files(plan: Plan) -> list[tuple[str, ...]]:
    return [model.files for model in plan.config.models]


class Workspace:
    """The folder DIR/work, which holds the plan and what its tasks have made so far."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out / "work"
        self.plan_path = self.folder / "plan.json"
        self.private_plan_path = self.folder / "plan-with-tokens.json"
        self.pieces = self.folder / "pieces"

    def save(self, plan: Plan, for_jobs: bool = False) -> None:
        """Only jobs need its URLs' tokens stored, and get a copy that no one else may read."""
        if (
            self.plan_path.exists()
            and self.plan_path.read_bytes()[:17].strip(b"\0") not in _PLAN_HEADS
        ):
            raise ConfigError(
                f"{self.plan_path} would be overwritten, and nimrod-ml did not write it. Move it "
                "away, or choose another output folder."
            )
        adapter, shareable = TypeAdapter(Plan), plan.shareable()
        if for_jobs and (shareable.inputs, _model_files(shareable)) != (
            plan.inputs,
            _model_files(plan),
        ):
            write_file(self.private_plan_path, adapter.dump_json(plan), private=True)
        elif for_jobs:
            self.private_plan_path.unlink(missing_ok=True)
        write_file(self.plan_path, adapter.dump_json(shareable))

    def load(self) -> Plan:
        """The stored plan, if this version can carry it out."""
        if not self.plan_path.exists():
            raise ConfigError(f"{self.out} has no plan. Run: nimrod-ml batch plan CONFIG --out DIR")
        try:
            plan = TypeAdapter(Plan).validate_json(self.plan_path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self.plan_path} is damaged. Run `batch plan` again.") from error
        if plan.version != __version__:
            raise ConfigError(
                f"The plan in {self.out} is stale: version {plan.version} made it, and this is "
                f"{__version__}. Run `batch plan` again."
            )
        with suppress(FileNotFoundError, PermissionError, ValidationError):
            private = TypeAdapter(Plan).validate_json(self.private_plan_path.read_bytes())
            if (private.key, private.tasks) == (plan.key, plan.tasks):
                return replace(private, skip_bad_files=plan.skip_bad_files)
        return plan

    def own_files(self, prefix: str) -> list[Path]:
        """Those that are named by a digest after `prefix`, as ours are and a user's are not."""
        named = self.folder.glob(prefix + "[0-9a-f]" * 32 + "*")
        return [path for path in named if path.suffix in ("", ".json", ".arrays", ".failed")]

    def data_path(self, task: Task) -> Path:
        return self.pieces / f"{task.key}.arrays"

    def summary_path(self, task: Task) -> Path:
        """Written last, so that its presence means the task is done."""
        return self.pieces / f"{task.key}.json"

    def failure_path(self, task: Task) -> Path:
        return self.pieces / f"{task.key}.failed"

    def fits_path(self, plan: Plan) -> Path:
        return self.folder / f"fits-{plan.fit_key}.json"

    def merged_path(self, plan: Plan) -> Path:
        """Marks that events.root was written from this plan, and holds `merged_rows`."""
        return self.folder / f"merged-{plan.key}"

    @cached_property
    def merged_rows(self) -> dict[str, int]:
        """The row of events.root at which each merged task's events start, by the task's key."""
        for marker in self.own_files("merged-") if (self.out / "events.root").exists() else ():
            with suppress(FileNotFoundError, ValidationError):
                return TypeAdapter(dict[str, int]).validate_json(marker.read_bytes())
        return {}

    def forget_merge(self) -> None:
        """Stop counting on events.root for the tasks that were merged into it."""
        for marker in self.own_files("merged-"):
            marker.unlink(missing_ok=True)

    def is_done(self, task: Task) -> bool:
        has_events = task.key in self.merged_rows or self.data_path(task).exists()
        return has_events and self.summary_path(task).exists()

    def unfinished(self, plan: Plan, stage: Stage) -> list[int]:
        """The indices of a stage's tasks that have no result yet."""
        return [index for index, task in enumerate(plan.tasks[stage]) if not self.is_done(task)]
