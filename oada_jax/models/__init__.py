"""BART, T5, BERT and RoBERTa over shared layers, and their pretrained weights."""
