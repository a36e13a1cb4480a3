"""How entities become a network's targets, and come back."""
