"""Threads and clusters, progress, the archive, checkpoints and errors."""

from morphora.runtime import progress

__all__ = ["progress"]
