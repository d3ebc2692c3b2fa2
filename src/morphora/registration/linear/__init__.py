"""The linear step before the deformation."""
