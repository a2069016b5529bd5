"""Lays a command's `--help` out in sections, with nothing in it but our own words."""

from typing import Any

from typer.core import TyperCommand

Sections = dict[str, str]
"""For each heading, the long names of its options in order, with spaces between them."""

_NAME_COLUMNS = 24


def command_with_help(sections: Sections, unlisted: set[str]) -> type[TyperCommand]:
    """The class for a command with these sections. Options that none names come last."""

    class Command(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            for heading, parameters in _arranged(self.get_params(ctx), sections).items():
                if parameters:
                    rows = [
                        (_spelling(each, unlisted).ljust(_NAME_COLUMNS), each.help)
                        for each in parameters
                    ]
                    with formatter.section(heading):
                        formatter.write_dl(rows, col_max=_NAME_COLUMNS)

    return Command


def _arranged(parameters: list[Any], sections: Sections) -> dict[str, list[Any]]:
    options = [each for each in parameters if each.param_type_name == "option"]
    by_name = {name: each for each in options for name in each.opts}
    arranged = {"Arguments": [each for each in parameters if each not in options]}
    for heading, names in sections.items():
        arranged[heading] = [by_name[name] for name in names.split()]
    placed = [each for section in arranged.values() for each in section]
    last_heading = "Other options" if sections else "Options"
    arranged[last_heading] = [each for each in options if each not in placed]
    return arranged


def _spelling(parameter: Any, unlisted: set[str]) -> str:
    """Such as `-m, --model MODEL` or `--panel / --no-panel`."""
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    names = ", ".join(sorted(parameter.opts, key=len))
    if parameter.is_flag:
        opposites = [flag for flag in parameter.secondary_opts if flag not in unlisted]
        return " / ".join([names, *opposites])
    return f"{names} {parameter.metavar or '|'.join(parameter.type.choices)}"
