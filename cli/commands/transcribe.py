import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Typer

from streamers import StreamersError
from streamers.backends.models.languages import check_translates, language_code

from ..errors import Failed, UsageError
from ..inputs.text import stdin_has_data
from ..outputs.formats import EXTENSIONS, Layout
from ..panels.console import Console
from . import options
from .options import Option, refuse_together

ComputeType = Literal[
    "auto",
    "int8",
    "int8_float32",
    "int8_float16",
    "int8_bfloat16",
    "float16",
    "bfloat16",
    "float32",
]
_ALIASES = {"txt": ["text"], "all": ["text", "srt", "vtt", "tsv", "json"]}


def register(app: Typer) -> None:
    app.command("transcribe")(transcribe)


def transcribe(
    audio: Annotated[
        list[str] | None, Argument(metavar="AUDIO...", help="Audio or video files. - is stdin.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "-m",
            "--model",
            metavar="MODEL",
            help="tiny to large-v3, turbo, a folder or a repo.",
            show_default="small, or base when live on a CPU",
        ),
    ] = None,
    format: Annotated[
        str,
        Option(
            "-f",
            "--format",
            metavar="|".join(EXTENSIONS),
            help="Several, with commas, when writing files.",
        ),
    ] = "text",
    timestamps: Annotated[
        bool, Option("--timestamps", help="Start each line of text with its times.")
    ] = False,
    word_timestamps: Annotated[
        bool, Option("--word-timestamps", help="Give each word's times in jsonl and json.")
    ] = False,
    language: Annotated[
        str | None,
        Option("-l", "--language", metavar="NAME", help="de or German.", show_default="detected"),
    ] = None,
    task: Annotated[
        Literal["transcribe", "translate"], Option(help="translate gives English.")
    ] = "transcribe",
    initial_prompt: Annotated[
        str | None, Option(metavar="TEXT", help="Names and spellings to expect, in every window.")
    ] = None,
    beam_size: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=16,
            help="5 is slower and a little better.",
            show_default="a quick search",
        ),
    ] = None,
    no_vad: Annotated[
        bool, Option("--no-vad", help="Transcribe all sound, also what does not seem speech.")
    ] = False,
    compute_type: Annotated[
        ComputeType | None,
        Option(metavar="TYPE", help="CTranslate2's.", show_default="int8 on a CPU, else float16"),
    ] = None,
    max_line_width: Annotated[
        int, Option(metavar="N", min=1, help="Characters in a subtitle's line.")
    ] = 42,
    max_line_count: Annotated[int, Option(metavar="N", min=1, help="Lines in a subtitle.")] = 2,
    output_dir: Annotated[
        Path | None, Option("-o", "--output-dir", metavar="DIR", help="Write files in this folder.")
    ] = None,
    beside: Annotated[bool, Option("--beside", help="Write files next to each input.")] = False,
    skip_existing: Annotated[
        bool, Option("--skip-existing", help="Pass over outputs that are done or under way.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs.")] = False,
    track: Annotated[
        int | None,
        Option(metavar="N", min=0, help="The audio track, from 0.", show_default="the file's own"),
    ] = None,
    live: Annotated[bool, Option("--live", help="Write words as the audio arrives.")] = False,
    mic: Annotated[bool, Option("--mic", help="Transcribe the microphone, live.")] = False,
    mic_device: Annotated[
        str | None, Option(metavar="NAME", help="A microphone that `streamgen info` lists.")
    ] = None,
    pcm: Annotated[
        int | None,
        Option(metavar="RATE", min=1000, max=768_000, help="Read raw mono s16le at this rate."),
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    chunk: options.Chunk = "word",
    special: options.Special = False,
    panel: options.Panel = None,
    stats: options.Stats = False,
    offline: options.Offline = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Turn speech into text with Whisper.

    \b
    Examples:
      streamgen transcribe talk.mp3
      streamgen transcribe -f srt,text --beside lectures/*.mp4
      ffmpeg -i rtmp://localhost/talk -f wav - | streamgen transcribe --live -
    """
    mic = mic or mic_device is not None
    live = live or mic
    refuse_together("--mic", mic, pcm=pcm, track=track is not None, beside=beside)
    refuse_together("--beside", beside, output_dir=output_dir)
    refuse_together("--overwrite", overwrite, skip_existing=skip_existing)
    inputs = _inputs(audio or [], mic, live)
    formats = _formats(format)
    targets = _targets(inputs, formats, output_dir, beside)
    if (skip_existing or overwrite) and not targets:
        raise UsageError("--skip-existing and --overwrite are about files. Add -o DIR or --beside.")
    layout = Layout(timestamps, word_timestamps, max_line_width, max_line_count)
    chunking = options.chunking(chunk)
    try:
        language = language_code(language) if language else None
    except StreamersError as error:
        raise UsageError(str(error)) from None
    if task == "translate":
        check_translates(model or "")
    if output_dir:
        output_dir.mkdir(parents=True, exist_ok=True)

    with Console(
        panel,
        stats,
        quiet,
        verbose,
        "For a smaller model: -m base or -m tiny" * (model not in ("tiny", "base")),
        not targets,
    ) as console:
        from ..allocator import keep_freed_memory

        keep_freed_memory()
        from .transcribing import Source, Transcribing

        transcribing = Transcribing(
            console,
            model,
            {
                "device": device,
                "threads": threads,
                "compute_type": compute_type,
                "offline": offline,
            },
            {
                "language": language,
                "task": task,
                "initial_prompt": initial_prompt,
                "beam_size": beam_size,
                "vad": not no_vad,
                "word_timestamps": word_timestamps or bool({"srt", "vtt"} & {*formats}),
                "live": live,
            },
            {"chunk": chunking, "skip_special_tokens": not special},
            layout,
            formats,
            existing="skip" if skip_existing else "overwrite" if overwrite else "refuse",
            count=len(inputs),
        )
        for index, name in enumerate(inputs):
            source = Source(name, mic, mic_device, track, pcm)
            transcribing.transcribe(index, source, targets[index] if targets else None)
    if transcribing.failed:
        raise Failed


def _inputs(audio: list[str], mic: bool, live: bool) -> list[str]:
    if mic and audio:
        raise UsageError(f"--mic takes no file, but got {audio[0]}.")
    if mic:
        return ["microphone"]
    if not audio and not live:
        raise UsageError("there is no audio. Name a file, - for stdin, or --mic.")
    audio = audio or ["-"]
    if audio.count("-") > 1 or (live and len(audio) > 1):
        raise UsageError("stdin can be read once, and --live takes one input.")
    if "-" in audio and not stdin_has_data():
        raise UsageError("stdin is a terminal. Pipe audio in, or use --mic.")
    return audio


def _formats(given: str) -> list[str]:
    names = [name.strip().lower() for name in given.split(",")]
    formats = list(dict.fromkeys(each for name in names for each in _ALIASES.get(name, [name])))
    for name in formats:
        if name not in EXTENSIONS:
            raise UsageError(f"there is no format {name!r}. Choose from {', '.join(EXTENSIONS)}.")
    return formats


def _targets(
    inputs: list[str], formats: list[str], folder: Path | None, beside: bool
) -> list[dict[str, Path]]:
    """Each input's file for each format. Empty when the output is stdout."""
    if not (folder or beside):
        if len(formats) > 1 or (len(inputs) > 1 and formats[0] not in ("text", "jsonl")):
            raise UsageError(
                f"that is more than one {','.join(formats)} file. Add -o DIR or --beside."
            )
        return []
    if beside and "-" in inputs:
        raise UsageError("stdin has no folder to write in. Use -o DIR.")
    targets = []
    owners = {_identity(Path(name)): name for name in inputs}
    for name in inputs:
        path = Path("stdin" if name == "-" else name)
        paths = {each: (folder or path.parent) / (path.stem + EXTENSIONS[each]) for each in formats}
        for target in paths.values():
            if other := owners.get(_identity(target)):
                raise UsageError(
                    f"{name} and {other} both need {target}. Rename one, or run them apart."
                )
            owners[_identity(target)] = name
        targets.append(paths)
    return targets


def _identity(path: Path) -> str:
    return os.path.normcase(path.parent.resolve() / path.name)
