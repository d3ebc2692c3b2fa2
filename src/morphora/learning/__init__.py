"""From blocks of features to scores. It knows nothing of images."""
