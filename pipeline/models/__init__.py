"""Networks, their training, and the model folder that inspection loads."""
