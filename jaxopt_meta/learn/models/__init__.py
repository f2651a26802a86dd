"""Networks, and training many of them at once."""
