"""Checks of the settings that tasks share."""

from numbers import Real
from typing import Any

from morphora.messages.errors import InputError


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(
            f"{name}={value!r} is not valid; expected a proportion between 0 and 1, such as 0.9."
        )
