"""What the `oada` commands do: a function each, named after it."""
