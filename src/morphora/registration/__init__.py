"""Deforming one image to match another, through control points."""
