"""Data Matrix, QR and linear barcodes beside a printed code: decoding them, and checking them."""

from aoi.pipeline.tasks.codes.barcodes.decoding import read_barcodes

__all__ = ["read_barcodes"]
