"""Honest scores."""
