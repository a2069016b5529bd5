"""Reads the chat templates that a checkpoint has beside its tokenizer."""

from pathlib import Path

from .checkpoint import read_json

_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.json", *_FILES.values())
"""All the files that may hold a template that is used."""


def chat_templates(folder: Path) -> dict[str, str]:
    """Return each template's source by its name. Files of their own win, as in transformers."""
    given = read_json(folder / "tokenizer_config.json").get("chat_template")
    given = given or read_json(folder / "chat_template.json").get("chat_template")
    templates = {}
    if isinstance(given, str):
        templates["default"] = given
    elif isinstance(given, list):
        templates = {each["name"]: each["template"] for each in given}
    for name, file in _FILES.items():
        if (folder / file).is_file():
            templates[name] = (folder / file).read_text("utf-8-sig")
    return templates
