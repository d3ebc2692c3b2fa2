"""Texture: the covariance of filter responses, as a point on the SPD manifold."""
