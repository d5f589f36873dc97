"""PopART's IR, which is also what PopTorch compiles to."""
