"""Templates, and how a set of images varies about them."""
