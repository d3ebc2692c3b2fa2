"""The opt-in view through a pretrained vision transformer."""
