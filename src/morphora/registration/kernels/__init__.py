"""Sums of the Gaussian kernel over scattered control points."""
