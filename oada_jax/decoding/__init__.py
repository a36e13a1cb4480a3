"""The compiled decode loop and its constraints."""
