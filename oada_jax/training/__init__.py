"""Batches, the compiled step, the loop, devices and checkpoints."""
