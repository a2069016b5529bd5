"""Knows the files that nobody means when they ask about a folder: secrets and generated bulk."""

import re
from pathlib import Path

_SECRET_NAME = re.compile(
    r".*\.(env|tfstate|tfstate\.backup)"
    r"|(credentials|secrets?|client_secret.*)\.(json|ya?ml|toml|ini)|credentials|_netrc"
)
_PRIVATE_KEYS = [
    # PEM, OpenSSH and PGP: on lines of its own, or in a string. Code that only names it is no key.
    re.compile(rb"PRIVATE KEY( BLOCK)?(-----| ----)([ \t]*\r|[ \t]*\n|(\\[rn]|\W){0,200}\w{16})"),
    re.compile(rb"PuTTY-User-Key-File-\d: \w"),
    re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    re.compile(rb"client-key-data: *[\"']?LS0t"),  # PEM in Base64, as Kubernetes keeps it
]
_GENERATED_NAME = re.compile(
    r".*\.(svg|lock|lockfile|min\.(m?js|css)|(m?js|css|ts)\.map)"
    r"|.*[-.]lock\.(json|ya?ml)|pylock(\..*)?\.toml|npm-shrinkwrap\.json|go\.sum"
)
_GENERATED_FOLDERS = {"node_modules", "site-packages", "__pycache__"}
_MINIFIED_SUFFIXES = {".js", ".mjs", ".cjs", ".css"}
_MINIFIED_LINE_BYTES = 500  # on average


def is_secret(name: str, content: bytes) -> bool:
    if _SECRET_NAME.fullmatch(name.lower()):
        return True
    content = content.replace(b"\0", b"")  # which makes ASCII of UTF-16
    return any(key.search(content) for key in _PRIVATE_KEYS)


def is_generated(name: str, content: bytes) -> bool:
    if _GENERATED_NAME.fullmatch(name.lower()):
        return True
    has_long_lines = len(content) > _MINIFIED_LINE_BYTES * (content.count(b"\n") + 1)
    return has_long_lines and Path(name).suffix.lower() in _MINIFIED_SUFFIXES


def is_generated_folder(folder: Path) -> bool:
    return folder.name in _GENERATED_FOLDERS or (folder / "pyvenv.cfg").exists()
