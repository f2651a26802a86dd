"""The papers' experiments, claim by claim. claims.csv holds the figures that each paper states."""
