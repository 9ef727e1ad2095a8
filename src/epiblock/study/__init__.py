"""From files to a Study: fileset, sample tables, filters, regions and pair selection."""
