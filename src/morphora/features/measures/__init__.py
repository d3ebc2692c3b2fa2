"""Measures of outlined structures, in real units."""
