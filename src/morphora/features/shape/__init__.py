"""The view by shape."""
