"""The analyses: a Study in, column batches out."""
