"""Reads the address that `--remote` is given, in the forms that people copy it in."""

from urllib.parse import urlsplit

from streamers.errors import UsageError

KEY_VARIABLE = "STREAMGEN_REMOTE_KEY"


def base_url(given: str) -> str:
    """The address to which the API's paths are added. A bare server's is taken to end in /v1."""
    if any(sign in given for sign in "@?#"):  # it is not quoted, since it may hold a secret
        raise UsageError(
            f"--remote takes an address without a user, a password or a query. "
            f"Put the key in {KEY_VARIABLE}.",
            "--remote",
        )
    url = given.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not url.isprintable() or " " in url:
        raise UsageError(
            f"--remote takes an address such as http://localhost:8080/v1, not {given!r:.80}.",
            "--remote",
        )
    return parts._replace(path=parts.path or "/v1").geturl()
