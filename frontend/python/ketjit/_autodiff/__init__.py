"""What the PyTorch, JAX and TensorFlow ops share: a primal function, and its derivatives of every kind."""
