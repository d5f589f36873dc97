"""The kernels that Inductor makes of the FX graphs."""
