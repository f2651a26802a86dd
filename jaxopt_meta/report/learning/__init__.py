"""The report of a `tune` or a `select`."""
