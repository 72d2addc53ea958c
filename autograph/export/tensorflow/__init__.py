"""Our graphs as TensorFlow's functions, and the reverse."""
