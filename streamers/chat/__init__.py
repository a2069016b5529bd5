"""Messages, conversations, fields, and jobs over many rows or a long text."""
