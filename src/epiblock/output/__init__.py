"""The one TSV writer, atomic files and shards."""
