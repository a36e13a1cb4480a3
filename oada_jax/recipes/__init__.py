"""Ways to get from labelled documents to a tagger."""
