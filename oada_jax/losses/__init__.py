"""Cross entropy, OADA-XE and its assignments: arrays in, arrays out."""
