"""The FX graphs that `torch.compile` hands to Inductor."""
