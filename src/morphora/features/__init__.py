"""The views, which turn images into blocks of features."""
