"""A file a subcommand. Each turns flags into requests, and hands a job to the console."""
