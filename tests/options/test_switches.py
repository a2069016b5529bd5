"""Whatever a setting can turn on, a flag can turn off."""

import pytest
import typer

from streamgen.app import build_app
from streamgen.options.config_file import COMMANDS_WITH_TABLES


@pytest.mark.parametrize("name", COMMANDS_WITH_TABLES)
def test_each_switch_has_an_opposite_that_no_other_option_uses(name):
    command = typer.main.get_command(build_app([name])).commands[name]
    switches = [each for each in command.params if getattr(each, "is_flag", False)]
    assert switches and [each.name for each in switches if not each.secondary_opts] == []
    flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
    assert len(flags) == len(set(flags))
