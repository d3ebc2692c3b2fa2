"""Maps between the spaces of images: evaluating, inverting, applying and exchanging them."""
