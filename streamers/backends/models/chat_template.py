"""A chat template, rendered as transformers renders it, in a sandbox."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...errors import StreamersError

# These blocks mark the assistant's text for training, and render as their content.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")


class ChatTemplate:
    def __init__(self, source: str, bos_token: str, eos_token: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.now().strftime(pattern),
            "bos_token": bos_token,
            "eos_token": eos_token,
        }
        try:
            self._template = environment.from_string(_GENERATION_TAG.sub(r"\1with\2", source))
        except Exception as error:
            raise _broken(error) from error

    def render(self, messages: Sequence[Mapping[str, Any]], thinking: bool) -> str:
        switches = {"enable_thinking": thinking, "thinking": thinking}
        try:
            return self._template.render(
                messages=messages,
                add_generation_prompt=True,
                tools=None,
                documents=None,
                **switches,
            )
        except StreamersError:
            raise
        except Exception as error:  # a template is a program, and can fail as any program can
            raise _broken(error) from error


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise StreamersError(f"the model's chat template refused: {' '.join(str(message).split())}")


def _broken(error: Exception) -> StreamersError:
    return StreamersError(
        f"the model's chat template failed: {' '.join(str(error).split())}.\n"
        "Write the prompt in the model's own format and pass it raw."
    )
