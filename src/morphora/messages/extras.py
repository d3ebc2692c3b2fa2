"""Libraries that only an extra installs, and the error that names the extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from morphora.messages.errors import InputError


@contextmanager
def needing(extra: str, purpose: str, otherwise: str = "") -> Iterator[None]:
    """Turn a failed import into an error that says which extra to install.

    `purpose` starts the sentence, as in "A CZI image". `otherwise` is a sentence that gives another
    way out.
    """
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra morphora[{extra}] ({error}). "
            f"Install it with: pip install 'morphora[{extra}]'. {otherwise}".rstrip()
        ) from error
