import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from typer import Typer

from streamers import StreamersError, TranscriptionRequest
from streamers.backends import models, usable_cores

from ..console import Console
from ..errors import OutputError, UsageError
from ..events import Output
from ..inputs.text import open_stdin, stdin_has_data
from ..jobs.recordings import Recordings
from ..loading import Backend, ModelSpec
from ..outputs.files import Existing, Files
from ..outputs.formats import EXTENSIONS, Layout
from ..outputs.targets import plan_targets
from ..outputs.text import Transcript
from ..panels.asides import ChunkTimes, Provisional
from ..panels.status import Listening
from ..signals import interrupt
from .flags import Hardware, Writing, argument, command, flag, refuse_together, switch
from .keeping import Running

_Int8 = Literal["int8", "int8_float32", "int8_float16", "int8_bfloat16"]
ComputeType = Literal["auto", _Int8, "float16", "bfloat16", "float32"]
_ALIASES = {"txt": ["text"], "all": ["text", "srt", "vtt", "tsv", "json"]}


@dataclass(frozen=True)
class Sources:
    audio: list[str] | None = argument("AUDIO...", "Audio or video files. - is stdin.")
    track: int | None = flag(None, "N", "The audio track, from 0.", min=0)
    live: bool = switch("--live", "Write words as the audio arrives.")
    mic: bool = switch("--mic", "Transcribe the microphone, live.")
    mic_device: str | None = flag(None, "NAME", "A microphone that `streamgen info` lists.")
    pcm: int | None = flag(None, "RATE", "Read raw mono s16le at this rate.", min=1000, max=768_000)

    @property
    def records(self) -> bool:
        return self.mic or self.mic_device is not None

    @cached_property
    def names(self) -> list[str]:
        refuse_together("--mic", self.records, pcm=self.pcm, track=self.track is not None)
        if self.records and self.audio:
            raise UsageError(f"--mic takes no file, but got {self.audio[0]}.")
        if not (self.audio or self.live or self.records):
            raise UsageError("there is no audio. Name a file, - for stdin, or --mic.")
        names = ["microphone"] if self.records else self.audio or ["-"]
        if names.count("-") > 1 or (self.live and len(names) > 1):
            raise UsageError("stdin can be read once, and --live takes one input.")
        if "-" in names and not stdin_has_data():
            raise UsageError("stdin is a terminal. Pipe audio in, or use --mic.")
        return names


@dataclass(frozen=True)
class Hearing:
    language: str | None = flag(
        None, "NAME", "de or German.", "-l", "--language", show_default="detected"
    )
    task: Literal["transcribe", "translate"] = flag("transcribe", None, "translate gives English.")
    initial_prompt: str | None = flag(None, "TEXT", "Names and spellings to expect.")
    beam_size: int | None = flag(None, "N", "5 is slower and a little better.", min=1, max=16)
    no_vad: bool = switch("--no-vad", "Transcribe all sound, also what does not seem speech.")

    def request(self, sources: Sources, saving: "Saving", index: int) -> TranscriptionRequest:
        name, several = sources.names[index], len(sources.names) > 1
        try:
            return TranscriptionRequest(
                None if sources.records else open_stdin() if name == "-" else name,
                name="stdin" if name == "-" else name,
                index=index if several else None,
                language=self.language,
                task=self.task,
                initial_prompt=self.initial_prompt,
                beam_size=self.beam_size,
                vad=not self.no_vad,
                word_timestamps=saving.word_timestamps or bool({"srt", "vtt"} & {*saving.formats}),
                track=sources.track,
                pcm_rate=sources.pcm,
                live=sources.live or sources.records,
                microphone=sources.mic_device,
                **saving.options,
            )
        except StreamersError as error:
            raise UsageError(str(error)) from None


@dataclass(frozen=True)
class Saving(Writing):
    format: str = flag(  # type: ignore[assignment]
        "text", "|".join(EXTENSIONS), "Several, with commas, when writing files.", "-f", "--format"
    )
    timestamps: bool = switch("--timestamps", "Start each line of text with its times.")
    word_timestamps: bool = switch("--word-timestamps", "Give each word's times in jsonl and json.")
    max_line_width: int = flag(42, "N", "Characters in a subtitle's line.", min=1)
    max_line_count: int = flag(2, "N", "Lines in a subtitle.", min=1)
    output_dir: Path | None = flag(None, "DIR", "Write files in this folder.", "-o", "--output-dir")
    beside: bool = switch("--beside", "Write files next to each input.")
    skip_existing: bool = switch("--skip-existing", "Pass over outputs that are done or under way.")
    overwrite: bool = switch("--overwrite", "Replace existing outputs.")

    def __post_init__(self) -> None:
        refuse_together("--beside", self.beside, output_dir=self.output_dir)
        refuse_together("--overwrite", self.overwrite, skip_existing=self.skip_existing)
        if self.existing != "refuse" and not (self.output_dir or self.beside):
            raise UsageError(
                "--skip-existing and --overwrite are about files. Add -o DIR or --beside."
            )
        if unknown := [name for name in self.formats if name not in EXTENSIONS]:
            raise UsageError(
                f"there is no format {unknown[0]!r}. Choose from {', '.join(EXTENSIONS)}."
            )

    @property
    def formats(self) -> list[str]:
        names = [name.strip().lower() for name in self.format.split(",")]
        return list(dict.fromkeys(each for name in names for each in _ALIASES.get(name, [name])))

    @property
    def existing(self) -> Existing:
        return "skip" if self.skip_existing else "overwrite" if self.overwrite else "refuse"

    @property
    def layout(self) -> Layout:
        return Layout(
            self.timestamps, self.word_timestamps, self.max_line_width, self.max_line_count
        )


@dataclass(frozen=True)
class SpeechModel(Hardware):
    model: str | None = flag(
        None, "MODEL", "tiny to large-v3, turbo, a folder or a repo.", "-m", "--model",
        show_default="small, or base when live on a CPU",
    )  # fmt: skip
    compute_type: ComputeType | None = flag(
        None, "TYPE", "CTranslate2's.", show_default="int8 on a CPU, else float16"
    )

    def name(self, live: bool) -> str:
        has_gpu = self.device != "cpu" and (self.device != "auto" or shutil.which("nvidia-smi"))
        return self.model or ("base" if live and not has_gpu else "small")

    def spec(self, name: str, offline: bool, console: Console) -> ModelSpec:
        path = interrupt.wait_for(lambda: models.whisper_model(name, offline, console))
        settings = {"device": self.device, "threads": self.threads or usable_cores()}
        return ModelSpec("whisper", name, str(path), settings | {"compute_type": self.compute_type})


def register(app: Typer) -> None:
    app.command("transcribe")(command(transcribe))


def transcribe(
    sources: Sources, model: SpeechModel, hearing: Hearing, saving: Saving, running: Running
) -> None:
    """Turn speech into text with Whisper.

    \b
    Examples:
      streamgen transcribe talk.mp3
      streamgen transcribe -f srt,text --beside lectures/*.mp4
      ffmpeg -i rtmp://localhost/talk -f wav - | streamgen transcribe --live -
    """
    refuse_together("--mic", sources.records, beside=saving.beside)
    names = sources.names
    targets = plan_targets(names, saving.formats, saving.output_dir, saving.beside)
    requests = [hearing.request(sources, saving, index) for index in range(len(names))]
    chosen = model.name(requests[0].live)
    with running.console(("base", "tiny"), not targets[0]) as console, ExitStack() as stack:

        def connect(download: bool) -> Backend:
            spec = model.spec(chosen, running.offline or not download, console)
            return stack.enter_context(running.backend(spec, console, local=sources.records))

        job = Recordings(chosen, connect, interrupt)
        for name, request, paths in zip(names, requests, targets, strict=True):
            try:
                with Files(paths, saving.layout, saving.existing, request.live) as files:
                    if files.claimed or not paths:
                        outputs = _outputs(console, saving, files)
                        console.play(
                            job.events(request, name), Listening(request, len(names)), *outputs
                        )
            except OutputError as error:
                console.error(str(error))


def _outputs(console: Console, saving: Saving, files: Files) -> list[Output]:
    screen = console.screen
    data = files if files.claimed else saving.layout.output(saving.formats[0], console.write)
    if not screen:
        return [data]
    if files.claimed:
        return [ChunkTimes(screen), data, Transcript(screen.write), Provisional(screen)]
    timed = saving.formats == ["text"] and not saving.timestamps
    return [*[ChunkTimes(screen)] * timed, data, Provisional(screen)]
