"""Classifiers and regressions with a penalty on LD blocks."""
