"""Reading, splitting and preparing tables."""
