"""A module per subcommand: parse, call, write. Nothing here imports numpy at the top."""
