"""Images, and their resampling, intensity and preparation."""
