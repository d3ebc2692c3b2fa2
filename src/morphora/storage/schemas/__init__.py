"""Every type that a file may hold. Each module here lists those of one area, as `SCHEMAS`."""

import importlib
import pkgutil

from morphora.storage.schema import Schema

BY_NAME: dict[str, Schema] = {
    schema.name: schema
    for area in pkgutil.iter_modules(__path__)
    for schema in importlib.import_module(f"{__name__}.{area.name}").SCHEMAS
}
BY_PLACE = {f"morphora.{schema.place}": schema for schema in BY_NAME.values()}
