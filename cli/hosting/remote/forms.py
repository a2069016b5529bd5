"""Asks a server for choices, fields and schemas, and checks that its answer has that form.

A server may pass over a schema, or parts of one, and none can limit a field to quotes.
"""

import json
import re
from typing import Any

from streamers import GenerationRequest, StreamersError

from .server import Json

_CHOICE = "answer"
_KEYWORDS_OF_A_STRICT_FIELD = {"type", "enum", "description"}


def has_form(request: GenerationRequest) -> bool:
    return request.json_schema is not None or bool(request.choices)


def response_format(request: GenerationRequest) -> Json | None:
    if not has_form(request):
        return None
    schema = _schema_to_send(request)
    wrapped = {"name": "answer", "schema": schema, "strict": _is_list_of_fields(schema)}
    return {"type": "json_schema", "json_schema": wrapped}


def checked_answer(request: GenerationRequest, text: str) -> str:
    """The answer as a local model would have written it: a bare choice, or JSON on one line."""
    if request.choices:
        choices = {spelling: choice for choice, spelling in request.spellings}
        if text.strip() in choices:  # the server passed over the schema, but the model obeyed
            return choices[text.strip()]
        return choices[_valid_json(text, _schema_to_send(request))[_CHOICE]]
    value = _valid_json(text, _schema_to_send(request))
    for name in _quote_fields(request.schema()):
        if isinstance(value.get(name), str):
            value[name] = _own_words(name, value[name], request.texts_to_quote)
    return json.dumps(value, ensure_ascii=False)


def _schema_to_send(request: GenerationRequest) -> Any:
    if request.choices:  # OpenAI takes only an object
        spellings = [spelling for _, spelling in request.spellings]
        return {
            "type": "object",
            "properties": {_CHOICE: {"type": "string", "enum": spellings}},
            "required": [_CHOICE],
            "additionalProperties": False,
        }
    schema = request.schema()
    for name in _quote_fields(schema):
        del schema["properties"][name]["format"]
    return schema


def _fields_of(schema: Any) -> Json:
    fields = schema.get("properties") if isinstance(schema, dict) else None
    return fields if isinstance(fields, dict) else {}


def _quote_fields(schema: Any) -> list[str]:
    return [
        name
        for name, field in _fields_of(schema).items()
        if isinstance(field, dict) and field.get("format") == "quote"
    ]


def _is_list_of_fields(schema: Any) -> bool:
    """OpenAI enforces only a schema that is marked strict, and refuses that mark on most."""
    fields = _fields_of(schema)
    if not fields or schema.get("additionalProperties") is not False:
        return False
    return schema.get("required") == list(fields) and all(
        isinstance(field, dict) and field.keys() <= _KEYWORDS_OF_A_STRICT_FIELD
        for field in fields.values()
    )


def _valid_json(text: str, schema: Any) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    validator = validators.validator_for(schema, Draft202012Validator)
    try:
        value = json.loads(text)
        validator(schema, registry=Registry()).validate(value)  # so no $ref is ever fetched
    except Exception as error:  # a faulty schema raises all kinds
        reason = str(error).partition("\n")[0]
        raise StreamersError(
            f"the server's answer is not of the form that was asked for: {reason:.200}.\n"
            f"Use a server that enforces JSON schemas. It began: {text!r:.80}"
        ) from None
    return value


def _own_words(name: str, quote: str, texts: list[str]) -> str:
    """The quote as the text has it. A model may have changed its capitals or its line breaks."""
    pattern = r"\s+".join(map(re.escape, quote.split()))
    for flags in (re.NOFLAG, re.IGNORECASE):
        for text in texts:
            if found := re.search(pattern, text, flags):
                return found[0]
    raise StreamersError(
        f"the server's model gave {quote!r:.80} for {name}, which is not in the text.\n"
        "A server can't be held to quotes. Use a local model, or the type str."
    )
