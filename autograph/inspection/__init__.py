"""Showing users what the compiler made of their source. The public names are in `autograph.api.inspection`."""
