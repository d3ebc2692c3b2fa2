"""DICOM: headers, images and series, and the outlines that are drawn on them."""
