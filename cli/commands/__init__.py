"""One file a subcommand: parse, validate, wire."""
