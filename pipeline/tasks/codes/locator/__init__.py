"""Finding the printed code in a frame."""
