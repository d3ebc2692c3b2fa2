"""A reader for each family of image files. Each imports its decoder only when it is used."""
