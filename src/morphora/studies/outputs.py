"""Where results go: checked before the work, and written without losing anything."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from morphora.messages.errors import InputError
from morphora.messages.progress import announce
from morphora.messages.wording import some
from morphora.persistence.atomic import (
    RESULT_LIST,
    first_taken,
    kept_aside,
    reserve,
    reserving,
    unfinished,
)

if TYPE_CHECKING:
    from morphora.datasets.dataset import Dataset

_active: ContextVar["Outputs | None"] = ContextVar("active", default=None)


@contextmanager
def guarded(overwrite: bool) -> Iterator["Outputs"]:
    """Span a public function that writes files. Inside a command, it joins that command's run."""
    if (outputs := _active.get()) is not None:
        yield outputs
        return
    with (outputs := Outputs(overwrite)).guarding([]):
        yield outputs


@dataclass
class Outputs:
    """What a run will write. It names each output before the work, to have it checked.

    No output may be a path given to `guarding` or `spare`.
    """

    overwrite: bool = False

    def __post_init__(self) -> None:
        self._inputs: set[tuple[int, int]] = set()
        self._folders: set[Path] = set()
        self._own: set[Path] = set()
        self._claimed: dict[Path, Path] = {}
        self._announced: list[Path] = []

    @contextmanager
    def guarding(self, inputs: Iterable[Path]) -> Iterator[None]:
        """Span a run that reads these paths, and then announce which files it wrote."""
        from morphora.persistence.checkpoint import kept_until_done

        self.spare(*inputs)
        token = _active.set(self)
        with reserving() as written, kept_until_done() as finished:
            try:
                yield
            except OSError:
                for path in filter(Path.exists, finished):
                    announce(f"The work is kept in {path}. Repeat the command with --overwrite.")
                raise
            finally:
                _active.reset(token)
                for path in self._announced:
                    if path.resolve() in written:
                        announce(f"Wrote {path}.")

    def adopt(self, files: Iterable[Path]) -> None:
        """Allow these files to be replaced, since an earlier run of this same work wrote them."""
        self._own.update(file.resolve() for file in files)

    def table(self, path: Path | None) -> None:
        from morphora.datasets.writing import check_table_name

        self.file(path)
        if path:
            check_table_name(path)

    def file(self, path: Path | None) -> None:
        """Refuse a file that cannot be written, is an input, or would replace something."""
        if path is not None and not (path.is_char_device() or path.is_fifo()):
            self._check(path, self.overwrite)
            self._announced.append(path)

    def report(self, path: Path | None) -> None:
        self.file(path)
        if path:
            from morphora.report.parts.html import check_page_name

            check_page_name(path)

    def folder(self, path: Path, names: Sequence[str]) -> "ResultFolder":
        """Check a folder for the command's files, which may have any of `names`."""
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; expected a folder for the results.")
        _check_writable(next(p for p in (path, *path.absolute().parents) if p.exists()), path)
        self._claim(path)
        for name in names:
            for earlier in _named(path, name):
                self._check(earlier, self.overwrite)
            if not (self.overwrite or "*" in name or (path / name).exists()):
                reserve(path / name)
        place = path.resolve()
        return ResultFolder(path, names, not self._folders.isdisjoint([place, *place.parents]))

    def checkpoint(self, given: Path | None, *run: object) -> Path | None:
        """Return the checkpoint asked for, or else one in the current folder named after `run`."""
        if given is None and not os.access(".", os.W_OK):
            announce("The current folder is read-only, so this run cannot resume.")
            return None
        path = given or Path(f".morphora-{hashlib.sha256(ascii(run).encode()).hexdigest()[:12]}")
        # The library refuses any file here that is not this run's checkpoint.
        self._check(path, overwrite=True)
        if path.exists():
            announce(f"Resuming from {path}.")
        return path

    def spare(self, *inputs: "Dataset | Path | None") -> None:
        """Refuse to replace these files, or those that these data sets will read."""
        for each in (each for each in inputs if each is not None):
            files = [each] if isinstance(each, Path) else sorted(each.files(), key=str)
            self._inputs.update(filter(None, map(_identity, files)))
            if files and not isinstance(each, Path):
                # The folder that holds all the images may be given as a data set one day.
                files = [f for f in files[0].parents if f in files[-1].parents][:1]
            self._folders.update(file.resolve() for file in files if file.is_dir())
        for path in self._claimed.values():
            self._check_apart(path)

    def _claim(self, path: Path) -> None:
        if path.resolve() in self._claimed:
            raise InputError("Two outputs have the same name; expected a file for each.")
        self._claimed[path.resolve()] = path

    def _check(self, path: Path, overwrite: bool) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder; expected the name of a file to write.")
        self._claim(path)
        self._check_apart(path)
        overwrite = overwrite or path.resolve() in self._own
        if not overwrite and path.exists() and path.stat().st_size:
            raise InputError(f"{path} exists. Give --overwrite to replace it, or another name.")
        _check_writable(path.resolve().parent, path)
        if not overwrite:
            reserve(path)

    def _check_apart(self, output: Path) -> None:
        if _identity(output) in self._inputs and not output.is_dir():
            raise InputError(f"{output} is an input of this command. Choose another output.")


@dataclass(frozen=True)
class ResultFolder:
    """A folder in which a command owns the files of these names, or patterns with `*`."""

    path: Path
    names: Sequence[str]
    is_among_data: bool = False

    @contextmanager
    def writing(self, quiet: bool = False) -> Iterator[Path]:
        """Give a place to write. Earlier results are replaced only once all new ones exist."""
        self.path.mkdir(parents=True, exist_ok=True)
        with unfinished(self.path) as staging:
            staging.mkdir()
            yield staging
            written = sorted(file.name for file in staging.iterdir())
            files = [file.relative_to(staging) for file in staging.rglob("*") if file.is_file()]
            self.mark_as_results(written)
            if taken := first_taken(
                [self.path / n for n in dict.fromkeys([*written, *self.names])]
            ):
                raise kept_aside(staging, taken)
            for own in files:
                (self.path / own).parent.mkdir(parents=True, exist_ok=True)
                (staging / own).replace(self.path / own)
        self.remove_earlier(self.path / own for own in files)
        if not quiet:
            announce(f"Wrote {some(written, 8)} in {self.path}.")

    def mark_as_results(self, written: Iterable[str]) -> None:
        """Keep these files and folders from being read as part of a data set around them."""
        if self.is_among_data:
            with (self.path / RESULT_LIST).open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(f"{name}\n" for name in sorted({*self.names, *written}))

    def remove_earlier(self, kept: Iterable[Path]) -> None:
        """Delete the files of an earlier run that this one did not write again."""
        for earlier in {file for name in self.names for file in _named(self.path, name)} - {*kept}:
            earlier.unlink()


def file_stem(name: str) -> str:
    """Return the last part of a row's name, as it can stand in a file's."""
    return re.sub(r"[^\w-]+", "_", name.split("/")[-1].split(".")[0])[:60]


def file_stems(names: Sequence[str]) -> list[str]:
    """Name each row's files by its number, which is unique, and by its own name."""
    return [
        f"{row:0{len(str(len(names) - 1))}}_{file_stem(name)}" for row, name in enumerate(names)
    ]


def _named(folder: Path, name: str) -> list[Path]:
    """Return the files of a name that exist. Only `*` makes it a pattern, not `scan[1].png`."""
    return list(folder.glob(name) if "*" in name else filter(Path.exists, [folder / name]))


def _check_writable(folder: Path, output: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write {output} ({error.strerror}: {folder}); expected a folder that exists "
            "and can be written."
        ) from error


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what a file shares with its links, or None if it does not exist."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
