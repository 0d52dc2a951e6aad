"""Boxes, affine maps, spline warps and grids of tiles."""
