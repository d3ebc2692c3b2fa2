"""Threads and clusters, progress, the archive, checkpoints and errors."""
