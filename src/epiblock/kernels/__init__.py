"""Compiled code. Kernels see arrays and scalars only, and their callers check the input."""
