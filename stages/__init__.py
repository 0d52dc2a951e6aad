"""The DVC stages, one module each. A stage reads its inputs, calls the library and writes."""
