"""From a training set to a model folder: batches, the training loop, ONNX export, the threshold."""
