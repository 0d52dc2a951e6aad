"""A trained model at work: from pixels to detections and a verdict. It never imports torch."""
