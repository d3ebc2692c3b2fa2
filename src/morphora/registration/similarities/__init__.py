"""How unlike two images are."""
