"""Corpora, file formats, K-shot sampling and windows. Nothing here imports JAX."""
