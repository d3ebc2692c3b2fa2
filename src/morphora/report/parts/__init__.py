"""What every figure and page is made of: axes, slices, captioned panels and HTML."""
