"""`train.model: onnx`: another tool's exported model takes the place of training."""
