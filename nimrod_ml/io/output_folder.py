"""An output folder: one writer at a time, one run, and no file touched that is not ours."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import filelock
from pydantic import TypeAdapter, ValidationError

from nimrod_ml.core.files import replacing, sweep, write_file
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.seal import file_digest
from nimrod_ml.io.writing import open_root_file, stored_text

CONTENTS = "nimrod-ml.json"
OUTDATED = "outdated"
# What is drawn from results.json, and what else an analysis writes. "plots/" is every figure.
DRAWN = ("report.html", "estimates.tex", "hepdata.tar.gz", "plots/")
ANALYSED = ("results.json", "results.root", *DRAWN)
# Networks are left out: they are also meant for events other than those that they learnt from.
FROM_THE_EVENTS = (*ANALYSED, "check.html", "applied.root")
_DAMAGED_HEADS = (b"root", b'{\n "', bytes(4), b"")
_CSV_HEAD = b"panel,series,x"
_PLANNED = "plots/sensitivity."  # it owes nothing to the events


@dataclass
class _Contents:
    files: dict[str, list[str]] = field(default_factory=dict)
    """The digest of each file that we wrote, and that of the one it replaced."""
    look: dict[str, str] = field(default_factory=dict)
    format_version: int = 1


class OutputFolder:
    """Files are named by their paths inside the folder. Make one with `writing_to`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._contents = TypeAdapter(_Contents).validate_json((path / CONTENTS).read_bytes())
        except FileNotFoundError, ValidationError:
            names = _recognised(path)
            self._contents = _Contents({name: [file_digest(path / name)] for name in names})

    @property
    def look(self) -> dict[str, str]:
        """The label and width that `plot` was last given."""
        return self._contents.look

    @look.setter
    def look(self, look: dict[str, str]) -> None:
        self._contents.look = look
        self._save()

    def _save(self) -> None:
        write_file(self.path / CONTENTS, TypeAdapter(_Contents).dump_json(self._contents, indent=1))

    def _is_ours(self, name: str) -> bool:
        path, digests = self.path / name, self._contents.files.get(name, [])
        if not path.is_file():
            return False
        if name in ("events.root", "results.json"):  # these may be damaged, or copied in
            verdict = _is_our_record(path)
            return bool(digests) if verdict is None else verdict
        return bool(digests) and file_digest(path) in digests

    def claim(self, names: Iterable[str]) -> None:
        """Refuse, before any work, if writing one of these files would destroy the user's own."""
        taken = [
            name
            for name in names
            if not name.endswith("/") and (self.path / name).exists() and not self._is_ours(name)
        ]
        if taken:
            raise ConfigError(
                f"{', '.join(str(self.path / name) for name in taken[:5])} would be overwritten, "
                "and nimrod-ml did not write it, or it has been changed since. Move it away, or "
                "choose another output folder."
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a scratch path that becomes the file only if the block succeeds."""
        self.claim([name])
        with replacing(self.path / name) as scratch:
            yield scratch
            self._list(name, file_digest(scratch))

    def _list(self, name: str, digest: str) -> None:
        """Before the file is in place, so that the list is right wherever a crash comes."""
        path = self.path / name
        self._contents.files[name] = [digest, *([file_digest(path)] if path.exists() else [])]
        self._save()

    def write(self, name: str, content: str | bytes) -> None:
        with self.writing(name) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)

    def _listed(self, names: Iterable[str]) -> list[str]:
        """Our files of these names, or in these folders, in the order given."""
        return [
            own
            for name in names
            for own in sorted(self._contents.files)
            if (own == name or (name.endswith("/") and own.startswith(name)))
            and not own.startswith(_PLANNED)
            and ".." not in PurePosixPath(own).parts
            and self._is_ours(own)
        ]

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of these files that are ours."""
        for name in self._listed(names):
            (self.path / name).unlink()
            del self._contents.files[name]
        self._save()

    def set_aside(self, names: Iterable[str]) -> None:
        """Move files that no longer describe this run to ``outdated/``, until new ones are made."""
        for name in self._listed(names):
            moved = f"{OUTDATED}/{name}"
            self.claim([moved])
            self._list(moved, file_digest(self.path / name))
            (self.path / moved).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).replace(self.path / moved)

    def clear_outdated(self) -> None:
        self.remove([f"{OUTDATED}/"])
        for folder in (self.path / OUTDATED / "plots", self.path / OUTDATED):
            with suppress(OSError):  # it is not there, or holds something of the user's
                folder.rmdir()


def _is_our_record(path: Path) -> bool | None:
    """Whether this is an events.root or results.json of ours; None if it may be a damaged one."""
    try:
        if path.suffix == ".json":
            table = json.loads(path.read_bytes())
            return isinstance(table, dict) and {"format_version", "provenance"} <= table.keys()
        with open_root_file(path) as file:
            return set(file.keys(cycle=False)) == {"events", "reduction"}
    except Exception:  # damage shows in any number of ways
        return None if path.is_file() and _head(path, 4) in _DAMAGED_HEADS else False


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(size)


def _recognised(folder: Path) -> list[str]:
    """Our files in a folder that has no list of them: one from 0.1.0, or a partial copy."""
    names = ["applied.root"] if stored_text(folder / "applied.root", "format_version") else []
    if stored_text(folder / "results.root", "events_key"):
        names += ["results.root", "networks.npz"]
    if _is_our_record(folder / "events.root"):
        names.append("events.root")
    if _is_our_record(folder / "results.json"):
        names += ["results.json", "hepdata.tar.gz"]
    for page in ("report.html", "check.html"):
        if (folder / page).is_file() and re.search(
            rb"nimrod-ml [a-z ]+</title>", (folder / page).read_bytes()
        ):
            names += [page, "estimates.tex"] if page == "report.html" else [page]
    for table in (*folder.glob("plots/*.csv"), *folder.glob("*.csv")):
        forms = [table.with_suffix(kind) for kind in (".pdf", ".png", ".csv")]
        if all(form.is_file() for form in forms) and _head(table, len(_CSV_HEAD)) == _CSV_HEAD:
            names += [form.relative_to(folder).as_posix() for form in forms]
    if (folder / "bad_files.txt").is_file() and _head(folder / "bad_files.txt", 9) == b"# Skipped":
        names.append("bad_files.txt")
    return [name for name in names if (folder / name).is_file()]


@contextmanager
def writing_to(path: Path) -> Iterator[OutputFolder]:
    """The folder, for this command alone. The lock ends with its process, however that ends."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(path / ".nimrod-ml.lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise ConfigError(
            f"Another nimrod-ml command is writing to {path}. Wait until it has finished, or "
            "choose another output folder."
        ) from error
    with held:
        for folder in (path, path / "plots"):
            sweep(folder)
        yield OutputFolder(path)
