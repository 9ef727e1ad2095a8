"""Simulated genotypes and phenotypes."""
