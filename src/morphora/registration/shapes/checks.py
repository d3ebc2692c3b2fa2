"""Whether shapes can be compared at all."""

from collections.abc import Iterator
from contextlib import contextmanager

from morphora.messages.errors import InputError
from morphora.shapes.shape import Shape


def check_alike(shape: Shape, model: Shape) -> None:
    """Refuse a shape of another kind than `model`, or with other landmarks."""
    is_alike = model.is_surface or shape.points.shape == model.points.shape
    if shape.is_surface != model.is_surface or not is_alike:
        raise InputError(f"The shape has {_kind(shape)}; expected {_kind(model)}.")


@contextmanager
def naming(shape: Shape) -> Iterator[None]:
    """Begin each complaint about a shape with its name."""
    try:
        yield
    except InputError as error:
        if name := shape.specimen or (shape.path and shape.path.name):
            raise InputError(f"{name}: {error}") from error
        raise


def _kind(shape: Shape) -> str:
    return "triangles" if shape.is_surface else f"{len(shape.points)} landmarks in {shape.ndim}-D"
