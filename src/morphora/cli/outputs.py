"""Where results go: checked before the work, and written without losing anything."""

import csv
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from morphora.cli.terminal import printable, say
from morphora.runtime.errors import InputError

# What a spreadsheet would run. A signed number is only a number.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?$)\s*[=@+-]")


def check_file(path: Path | None, inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse an output that cannot be written, is an input, or would replace something."""
    if path is None or path.is_char_device() or path.is_fifo():
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder; expected the name of a file to write.")
    if path.exists():
        found = path.stat()
        if any(i and i.exists() and os.path.samestat(i.stat(), found) for i in inputs):
            raise InputError(f"{path} is an input of this command. Choose another output.")
        if found.st_size and not overwrite:
            raise InputError(f"{path} exists. Give --overwrite to replace it, or another name.")
    _check_writable(path.resolve().parent, path)


def check_report_name(path: Path | None) -> None:
    if path:
        from morphora.report.parts.html import check_page_name

        check_page_name(path)


def check_distinct(*paths: Path | None) -> None:
    resolved = [path.resolve() for path in paths if path]
    if len(set(resolved)) < len(resolved):
        raise InputError("Two outputs have the same name; expected a file for each.")


class ResultFolder:
    """A folder for a command's files, which may have any of `names`. Others are left alone."""

    def __init__(
        self, path: Path, names: Sequence[str], inputs: Iterable[Path | None], overwrite: bool
    ) -> None:
        self.path, self.names = path, names
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; expected a folder for the results.")
        _check_writable(next(p for p in (path, *path.absolute().parents) if p.exists()), path)
        inputs = list(inputs)
        for name in names:
            if (path / name).exists():
                check_file(path / name, inputs, overwrite)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Give a place to write. Earlier results are replaced only once all new ones exist."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.path) as staging:
            yield Path(staging)
            written = sorted(file.name for file in Path(staging).iterdir())
            for name in written:
                Path(staging, name).replace(self.path / name)
        for name in set(self.names) - set(written):
            (self.path / name).unlink(missing_ok=True)
        say(f"Wrote {', '.join(written)} in {self.path}.")


@contextmanager
def csv_rows(path: Path | None) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Give a function that writes a row, to a file or to standard output. Text stays text."""
    from morphora.runtime.archive import atomic_write

    with ExitStack() as stack:
        stream = sys.stdout
        if path is not None:
            temporary = stack.enter_context(atomic_write(path))
            stream = stack.enter_context(temporary.open("w", encoding="utf-8", newline=""))
        writer = csv.writer(stream, lineterminator="\n")
        yield lambda row: writer.writerow(map(_cell, row))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, str):
        return "'" * bool(_FORMULA.match(value)) + printable(value)
    return value


def _check_writable(folder: Path, output: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write {output} ({error.strerror}: {folder}); expected a folder that exists "
            "and can be written."
        ) from error
