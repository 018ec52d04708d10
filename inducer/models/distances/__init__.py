"""Encoding of rows as vectors, and exact nearest-neighbor and nearest-centroid search."""
