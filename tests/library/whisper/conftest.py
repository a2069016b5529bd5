from support.remembering import remembered  # noqa: F401
