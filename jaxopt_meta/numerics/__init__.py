"""Element-wise functions, indexing and random draws, in the forms that XLA compiles well."""
