"""Classifiers that score whole populations of feature subsets."""
