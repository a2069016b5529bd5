"""The config file and presets: which value wins, and what a mistake is told."""

import functools
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from support.running import CHAT, HARBOUR, ROOT, refusal, run

from streamers.errors import UsageError
from streamgen.app import build_app
from streamgen.commands import COMMANDS
from streamgen.generate.prompt import ConversationOptions
from streamgen.options.shared import DisplayOptions


class Checked(Exception):
    """The command has accepted its options, and is about to start work."""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


@pytest.fixture
def options(config, monkeypatch):
    """Gives all the options that a command starts work with, under these settings."""

    def stop(*arguments, **keywords):
        raise Checked

    def started_with(settings, command, *arguments):
        config.write_bytes(settings if isinstance(settings, bytes) else settings.encode())
        module = importlib.import_module(COMMANDS[command])
        function, found = getattr(module, command), {}

        @functools.wraps(function)
        def watched(*groups):
            for group in groups:
                found.update(vars(group))
            function(*groups)

        with monkeypatch.context() as patch, pytest.raises(Checked):
            patch.setattr(module, command, watched)
            patch.setattr(DisplayOptions, "console", stop)
            patch.setattr(ConversationOptions, "open_conversation", stop)
            patch.setattr(os, "isatty", lambda descriptor: command == "chat")
            app = typer.main.get_command(build_app([command]))
            app.main([command, *map(str, arguments)], "streamgen", standalone_mode=False)
        return SimpleNamespace(**found)

    return started_with


def test_a_flag_beats_a_preset_which_beats_a_variable_which_beats_the_file(options, monkeypatch):
    settings = "[generate]\nmax-tokens = 1\n[presets.p]\nmax-tokens = 3"
    assert options(settings, "generate").max_tokens == 1
    monkeypatch.setenv("STREAMGEN_GENERATE_MAX_TOKENS", "2")
    assert options(settings, "generate").max_tokens == 2
    assert options(settings, "generate", "--preset", "p").max_tokens == 3
    assert options(settings, "generate", "--preset", "p", "-n", 4).max_tokens == 4


def test_chat_falls_back_on_generate_and_passes_over_what_it_lacks(options, monkeypatch):
    settings = (
        "[generate]\ntemp = 1\nseed = 1\ntop-k = 1\nmerge = true\n[chat]\nseed = 2\ntop-k = 2"
    )
    monkeypatch.setenv("STREAMGEN_GENERATE_TOP_K", "3")
    found = options(settings, "chat")
    assert (found.temperature, found.seed, found.top_k) == (1, 2, 3)
    assert options(settings, "generate").seed == 1


def test_values_are_what_their_flags_would_give(options):
    found = options(
        """[generate]
        temperature = 1
        ctx-size = "512"
        keep = 0
        stop = "END"
        file = ["~/a.txt", "b.txt"]
        system = "~/ is home"
        no-panel = true
        special = true
        thinking = "off"
        """,
        "generate",
    )
    assert (found.temperature, found.ctx_size, found.keep, found.stop) == (1.0, 512, "0", ["END"])
    assert (found.file, found.system) == ([Path.home() / "a.txt", Path("b.txt")], "~/ is home")
    assert (found.panel, found.special, found.thinking) == (False, True, "off")


def test_a_list_is_replaced_and_a_preset_can_turn_a_switch_off(options):
    settings = '[generate]\nstop = ["a", "b"]\nstats = true\n[presets.p]\nstats = false\nstop = []'
    assert options(settings, "generate", "--stop", "c").stop == ["c"]
    found = options(settings, "generate", "--preset", "p")
    assert (found.stop, found.stats) == (None, False)


@pytest.mark.parametrize(
    ("line", "arguments", "dropped"),
    [
        ('system = "S"', ["generate", "--raw"], "system"),
        ('stop = "."', ["generate", "--choice", "a,b"], "stop"),
        ('choice = "a,b"', ["generate", "--json-schema", "{}"], "choice"),
        ('conversation = "c.jsonl"', ["generate", "--continue"], "conversation"),
        ('conversation = "c.jsonl"', ["generate", "--each-line"], "conversation"),
        ("merge = true", ["generate", "--each-line"], "merge"),
        ('into = "mood"', ["generate"], "into"),
        ("beside = true", ["transcribe", HARBOUR, "--output-file", "a.srt"], "beside"),
        ("overwrite = true", ["transcribe", HARBOUR], "overwrite"),
        ('suffix = ".en"', ["transcribe", HARBOUR], "suffix"),
        ("until-silence = 2", ["transcribe", HARBOUR], "until_silence"),
        ("mic = true", ["transcribe", HARBOUR], "mic"),
    ],
)
@pytest.mark.parametrize("is_preset", [False, True])
def test_a_saved_value_gives_way_to_the_command_line(options, line, arguments, dropped, is_preset):
    if is_preset:
        found = options(f"[presets.p]\n{line}", *arguments, "--preset", "p")
    else:
        found = options(f"[{arguments[0]}]\n{line}", *arguments)
    assert not getattr(found, dropped)


def test_only_options_of_equal_rank_are_refused_together(options):
    found = options('[generate]\nstop = "."\n[presets.p]\nchoice = "a,b"', "generate", "--preset=p")
    assert (found.stop, found.choice) == (None, ["a,b"])
    with pytest.raises(UsageError, match=r"--stop. Drop one.\nIt is set in \[generate\] of"):
        options('[generate]\nstop = "."\nchoice = "a,b"', "generate")
    with pytest.raises(UsageError, match=r"Drop one.$"):
        options("", "generate", "--raw", "--system", "S")


def test_a_presets_prompt_follows_what_is_typed_and_a_default_prompt_is_replaced(options):
    settings = '[generate]\nprompt = "Default"\n[presets.p]\nprompt = "Saved"'
    assert options(settings, "generate").prompt == "Default"
    assert options(settings, "generate", "Typed").prompt == "Typed"
    assert options(settings, "generate", "--preset", "p").prompt == "Saved"
    assert options(settings, "generate", "--preset", "p", "Typed").prompt == "Typed\n\nSaved"


def test_commands_can_share_a_preset(options):
    settings = '[presets.p]\nprompt = "Sum up."\nlanguage = "de"\ntemp = 0\nthreads = 3'
    assert options(settings, "transcribe", HARBOUR, "--preset", "p").language == "de"
    for command in ("generate", "chat"):
        found = options(settings, command, "--preset", "p")
        assert (found.temperature, found.threads) == (0, 3)


def test_a_preset_can_be_the_default(options):
    settings = '[generate]\npreset = "p"\n[presets.p]\nseed = 1\n[presets.q]\ntop-k = 2'
    assert options(settings, "chat").seed == 1
    assert options(settings, "generate", "--preset", "q").seed is None
    assert options(settings, "generate", "--preset", "").seed is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(options, encoding):
    text = '[generate]\r\nsystem = """\r\nÉté\r\nchaud"""\r\n'
    assert options(text.encode(encoding), "generate").system == "Été\nchaud"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("[generate]\ntemprature = 1", "temprature is no option in .* nearest is temperature"),
        ("[generate]\nmax_tokens = 1", "nearest is max-tokens"),
        ('[generate]\n"--model" = "m"', "nearest is model"),
        ("[presets.p]\nlangage = 'de'", r"\[presets.p\] of .* nearest is language"),
        ("[genrate]\ntemp = 1", r"nearest is \[generate\]"),
        ("[preset.p]\ntemp = 1", r"nearest is \[presets.NAME\]"),
        ("temp = 1", "not under a heading"),
        ("[presets]\ntemp = 1", "not in a preset"),
        ("[presets.pp]", "no preset 'p' .* nearest is pp"),
        ("", r"Add \[presets.p\]"),
        ("[presets.p]\npreset = 'q'", "names another preset"),
        ("[generate]\ncontinue = true", "can't be a default"),
        ("[generate]\ntemp = 1\ntemperature = 2", "are one option"),
        ("[generate]\ntop-p = 2", r"top-p has a wrong value: 2.*\nIt is set in \[generate\]"),
        ("[generate]\nmax-tokens = 2.5", "max-tokens has a wrong value"),
        ("[generate]\nmax-tokens = true", "max-tokens takes N, not true"),
        ("[generate]\nthinking = false", r"takes show\|hide\|off"),
        ("[generate]\nstats = 'false'", "takes true or false"),
        ("[generate]\nsystem = ['a']", "takes one value"),
        ("[presets.p]\nkeep = 'long'", r"--keep takes .*\nIt is set in \[presets.p\]"),
        ('[generate]\nmodel = "C:\\Users\\m.gguf"', "line 2.*\n.*single quotes"),
        ("[generate]\nmodel = “small”", "line 2.*\n.*straight quotes"),
        ("[generate]\nsystem = 'é'".encode("cp1252"), "Save it as plain UTF-8"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        pytest.param("#" * 1_000_001, "over the limit", id="long"),
    ],
)
def test_a_mistake_is_named_with_its_place(options, config, settings, said):
    with pytest.raises(UsageError, match=said) as refused:
        options(settings, "generate", "--preset", "p")
    assert str(config) in str(refused.value)
    assert len(str(refused.value).splitlines()) <= 2


def test_a_real_model_answers_a_preset_about_piped_text(gguf, config):
    config.write_text(
        f'[generate]\nmodel = "{CHAT}"\n'
        '[presets.code]\nprompt = "What is the gate code?"\ntemp = 0\nmax-tokens = 20'
    )
    assert "4172" in run("generate", "--preset", "code", stdin="The gate code is 4172.").out


def test_info_shows_the_usual_file_and_checks_all_of_it(tmp_path):
    env = {"STREAMGEN_CONFIG": "", "XDG_CONFIG_HOME": str(tmp_path)}
    config = tmp_path / "streamgen/config.toml"
    config.parent.mkdir()
    config.write_text("[serve]\napi-key = 'secret'\nprot = 1\n[presets.subs]\nformat = 'srt'")
    done = run("info", env=env, status=1)
    assert re.search(rf'file +{config}\n(.*\n)+ +\[presets.subs\]\n +format = "srt"', done.out)
    assert "secret" not in done.out
    assert done.err.endswith("The nearest is port.\n") and done.err.count("\n") == 1
    assert "nearest is port" in refusal("serve", env=env, status=2)


def test_a_missing_file_loads_no_parser(config):
    code = "from streamgen.options.config_file import read_config; read_config()"
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, text=True).split()
    assert not {"tomllib", "difflib", "platformdirs"} & set(loaded)


def test_the_manuals_settings_are_right(options):
    samples = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text())
    settings = "\n".join(samples)
    assert options(settings, "generate", "--preset", "french").temperature == 0
    assert options(settings, "transcribe", HARBOUR, "--preset", "subtitles").beside


def test_the_shells_expansion_of_a_pattern_is_explained():
    assert "--file 'src/*.py'" in refusal("generate", "--file", "a.py", "b.py", "Why?", status=2)
