"""Find interactions between genetic variants in PLINK filesets."""

__version__ = "0.1.0"
