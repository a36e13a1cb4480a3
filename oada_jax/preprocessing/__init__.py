"""Augmentation of the labelled sentences."""
