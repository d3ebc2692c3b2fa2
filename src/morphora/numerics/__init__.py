"""Compilation, vector lanes and filters."""
