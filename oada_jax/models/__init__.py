"""BART and T5 over shared layers, and their pretrained weights."""
