"""Which files of a folder are samples, and which of them make one image together."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from morphora.io.formats.dicom.header import Header, WithoutPixelsError, read_header
from morphora.io.formats.table import may_be_dicom
from morphora.io.formats.tiff_metadata import linked_files
from morphora.runtime.errors import InputError


def samples_among(folder: Path, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the image files that are samples or their slices, and those that only lie beside them.

    A linked OME set is named by its first file. A damaged file stays, so that it fails by name.
    """
    samples, companions = [], []
    linked: set[str] = set()
    may_be_linked = True
    for name in names:
        lower = name.lower()
        if name in linked:
            continue
        if lower.endswith(".seg.nrrd") or (may_be_dicom(name) and _is_companion(folder / name)):
            companions.append(name)
            continue
        samples.append(name)
        if lower.endswith((".tif", ".tiff")) and (may_be_linked or ".ome." in lower):
            with suppress(Exception):
                others = linked_files(folder / name)
                # After one plain TIFF, only a name makes it worth opening the others.
                may_be_linked = others is not None
                linked |= others or set()
    return samples, companions


def _is_companion(path: Path) -> bool:
    try:
        return read_header(path).is_companion
    except WithoutPixelsError:
        return True
    except Exception:  # The cause is reported when the file is read.
        return False


def gather_series(folder: Path, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Group the image files of a folder: several names are a series, and one is an image.

    Whether a series is complete is judged when it is read, so that it fails as one file does.
    """
    gathered: list[tuple[Header | None, list[str]]] = []
    damaged = []
    for name in names:
        try:
            header = read_header(folder / name) if may_be_dicom(name) else None
        except WithoutPixelsError:
            continue
        except InputError:
            header = None
        except Exception:  # The cause is reported when the file is read.
            damaged.append(name)
            continue
        joined = (m for first, m in gathered if header and first and header.stacks_with(first))
        if header and header.is_slice and (members := next(joined, None)):
            members.append(name)
        else:
            gathered.append((header, [name]))
    stacks = [members for _, members in gathered if len(members) > 1]
    if not stacks:
        return [(name,) for name in names]
    # A damaged slice at either end would leave no gap, so it has to spoil the volume.
    stacks[0] += damaged
    return [tuple(members) for _, members in gathered]


def is_one_series(folder: Path, names: Sequence[str]) -> bool:
    """Say whether a folder holds a single series and no other image. A no is usually quick."""
    if len(names) < 2 or not all(map(may_be_dicom, names)):
        return False
    headers: list[Header] = []
    for name in sorted(names, key=lambda name: name not in (names[0], names[-1])):
        try:
            headers.append(read_header(folder / name))
        except Exception:  # As in `gather_series`, neither a plan nor a damaged file decides.
            continue
        if not headers[-1].stacks_with(headers[0]):
            return False
        if len(headers) == 2 and headers[1].position == headers[0].position:
            return False  # Pictures that were saved with a copy of one header.
    return len(headers) > 1
