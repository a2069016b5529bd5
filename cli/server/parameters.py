"""Checks a request's parameters with pydantic, and words what is wrong as an `ApiError`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from starlette.requests import Request

from streamers import RequestError

from .log import note
from .replies import ApiError

THINKING_BUDGETS = {"none": 0, "minimal": 0, "low": 512, "medium": 2048}
"""The tokens of reasoning that an effort allows. A higher one has no limit."""

_PARAMETER_OF_FIELD = {"template_variables": "chat_template_kwargs"}
_LONGEST_QUOTE = 40
_MAX_LOGGED_CHARACTERS = 100
_TYPE_NAMES = {
    "string_type": "a string",
    "int_type": "an integer",
    "float_type": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
}


class Parameters(BaseModel):
    """This is the base of every object in a request. A null counts as left out.

    No value is converted to another type: "7" is not a number.
    """

    model_config = ConfigDict(strict=True, frozen=True)

    @classmethod
    def parse(cls, values: object) -> Self:
        if not isinstance(values, dict):
            raise ApiError("the body must be a JSON object.")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _api_error(error) from None

    @model_validator(mode="wrap")
    @classmethod
    def _validate_given(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        given = {name: value for name, value in values.items() if value is not None}
        parameters = validate(given)
        for name, value in given.items():
            if name not in cls.model_fields:
                cls._check_other(name, value)
        return parameters

    @classmethod
    def _check_other(cls, name: str, value: object) -> None:
        """Judge a parameter that the class has no field for. By default it is passed over."""


class RouteParameters(Parameters):
    """These are a route's parameters. Clients keep adding new ones, so unknown ones are ignored.

    Those that are known to ask for another answer than ours are refused.
    """

    harmless: ClassVar[tuple[str, ...]] = ()
    """Other parameters that can't make the answer wrong, and aren't worth a word in the log."""
    unsupported: ClassVar[Mapping[str, list[Any]]] = {}
    """The parameters to refuse, each with the values at which it asks for nothing."""

    def ignored(self, given: dict[str, Any]) -> list[str]:
        """Return the names of the unknown parameters that were given, for the log."""
        known = {*type(self).model_fields, *self.harmless, *self.unsupported}
        return [name for name, value in given.items() if name not in known and value is not None]

    @classmethod
    def _check_other(cls, name: str, value: object) -> None:
        if name not in cls.unsupported or value in cls.unsupported[name]:
            return
        is_quoted = cls.unsupported[name] and len(repr(value)) < _LONGEST_QUOTE
        asked = f"{name} = {value!r}" if is_quoted else name
        message = f"this server can't honour {asked}. Leave it out."
        raise ApiError(message, name, code="unsupported_parameter")


class ModelChoice(Parameters):
    """This reads only a request's model, so that a wrong one is reported before anything else."""

    model: str = ""


async def json_body(http: Request) -> Any:
    try:
        return await http.json()
    except (ValueError, RecursionError) as error:
        raise ApiError(f"the body is not JSON: {error}.") from None


@contextmanager
def refusing_bad_values() -> Iterator[None]:
    """Make a 400 of what the library says while a request is being made."""
    try:
        yield
    except RequestError as error:
        raise ApiError(f"{error}.", _PARAMETER_OF_FIELD.get(error.field, error.field)) from None
    except (ValueError, OverflowError) as error:
        raise ApiError(f"{error}.") from None


def note_request(http: Request, model: str, ignored: list[str]) -> None:
    """Log the model, and the names of the parameters that were ignored."""
    note(http.scope, model)
    if ignored:
        names = " ".join(name if name.isidentifier() else "?" for name in ignored)
        note(http.scope, f"ignored {names:.{_MAX_LOGGED_CHARACTERS}}")


def _api_error(error: ValidationError) -> ApiError:
    """Word the first problem. Its `param` is the innermost name, without any list's index."""
    problem = error.errors()[0]
    name = [part for part in problem["loc"] if isinstance(part, str)][-1]
    match problem["type"]:
        case "missing" | "too_short" | "string_too_short":
            message = f"{name} is missing or empty."
        case "literal_error":
            allowed = problem["ctx"]["expected"].replace("'", "")
            message = f"{name} must be {allowed}, not {problem['input']!r:.{_LONGEST_QUOTE}}."
        case "value_error":  # one of our own validators has worded it
            message = str(problem["ctx"]["error"])
        case kind if kind in _TYPE_NAMES:
            message = f"{name} must be {_TYPE_NAMES[kind]}."
        case _:
            message = f"{name} is not valid: {problem['msg']}."
    return ApiError(message, name)
