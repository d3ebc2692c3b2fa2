"""What makes a function a command: shared groups of options, progress, and plain errors."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import typer

from morphora.cli.interrupt import exit_status
from morphora.cli.terminal import printing_notes_once, say, showing_progress
from morphora.messages.errors import InputError, explained
from morphora.workers.allocator import reuse_freed_memory

# The options that name what a command writes. Every other path is an input.
_WRITTEN = {"output", "report", "predictions", "surface", "checkpoint", "table", "paper"}


def as_command(function: Callable[..., str | None]) -> Callable[..., None]:
    """Wrap a function for Typer. A parameter typed as a dataclass stands for all its fields.

    A command that wrote its results, though some rows failed, returns the error to end with.
    """
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in own.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @wraps(function)
    def command(**values: Any) -> None:
        reuse_freed_memory()
        given = (value for name, value in values.items() if name not in _WRITTEN)
        listed = (value if isinstance(value, list) else [value] for value in given)
        paths = [value for each in listed for value in each if isinstance(value, Path)]
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in dataclasses.fields(group)))
        with _plain_errors():
            with printing_notes_once(), showing_progress(), values["outputs"].guarding(paths):
                shortfall = function(**values)
            if shortfall:
                raise InputError(shortfall)

    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return command


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        say("Interrupted.")
        raise typer.Exit(exit_status(interrupt)) from None
    except BrokenPipeError:
        raise  # The reader has gone, as after `| head`. Typer leaves quietly.
    except Exception as error:
        if os.environ.get("MORPHORA_TRACEBACK"):
            raise
        say(f"Error: {explained(error)}")
        if not isinstance(error, InputError | OSError | MemoryError):
            say("Run again with MORPHORA_TRACEBACK=1 to see where it arose.")
        raise typer.Exit(1) from None
