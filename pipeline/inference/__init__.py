"""Runs a trained model: from pixels to detections and a verdict. It never imports torch."""
