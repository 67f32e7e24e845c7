"""Functions that agents may call, and models for their output."""
