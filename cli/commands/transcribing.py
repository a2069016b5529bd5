"""Runs `transcribe`'s recordings through one model, each into its outputs."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from streamers import StreamersError, WhisperTextStreamer
from streamers.backends.background import in_background
from streamers.backends.whisper import Transcriber
from streamers.backends.whisper.audio import Audio, Samples, Warn
from streamers.backends.whisper.devices import candidates
from streamers.backends.whisper.recording import Recording

from ..errors import explain
from ..inputs.text import open_stdin
from ..outputs.files import OutputFile, Taken
from ..outputs.formats import Layout
from ..outputs.output import Output
from ..outputs.text import Transcript
from ..panels.asides import ChunkTimes, Provisional
from ..panels.console import Console
from ..panels.status import Listening

_ONE_WINDOW_SECONDS = 30


@dataclass(frozen=True)
class Source:
    name: str
    is_microphone: bool
    microphone: str | None
    track: int | None
    pcm_rate: int | None

    @property
    def label(self) -> str:
        return "stdin" if self.name == "-" else self.name

    def open(self, live: bool) -> Audio:
        if self.is_microphone:
            from streamers.backends.whisper.microphone import Microphone

            return Microphone(self.microphone)
        place = open_stdin() if self.name == "-" else self.name
        return in_background(
            lambda: Recording(place, self.track, self.pcm_rate, live, self.label)
        ).result()


class _Metered(Audio):
    """Tells the panel how loud the input is, on a scale from -60 dB to full."""

    def __init__(self, audio: Audio, view: Listening) -> None:
        self._audio, self._view, self.duration = audio, view, audio.duration

    def blocks(self, warn: Warn) -> Iterator[Samples]:
        for block in self._audio.blocks(warn):
            now = 1 + math.log10(float(abs(block).max(initial=1e-3))) / 3
            self._view.level = max(now, self._view.level * 0.9)
            yield block

    def close(self) -> None:
        self._audio.close()


class _Notices(Output):
    """Starts the outputs once the language is known, and passes warnings on."""

    def __init__(self, output: Output, fields: dict[str, Any], warn: Callable[[str], None]) -> None:
        self._output, self._fields, self._warn = output, fields, warn

    def on_language(self, language: str | None, probability: float = 0) -> None:
        self._output.on_start(self._fields | {"language": language})

    def on_warning(self, message: str) -> None:
        self._warn(message)


@dataclass
class Transcribing:
    console: Console
    model: str | None
    loading: dict[str, Any]
    settings: dict[str, Any]
    streaming: dict[str, Any]
    layout: Layout
    formats: list[str]
    existing: Literal["refuse", "skip", "overwrite"]
    count: int
    failed: bool = False
    _transcriber: Transcriber | None = None

    def transcribe(self, index: int, source: Source, targets: dict[str, Path] | None) -> None:
        """A recording that fails is reported. A model that fails ends the run."""
        number = f" ({index + 1} of {self.count})" if self.count > 1 else ""
        live = self.settings["live"]
        view = Listening(Path(source.label).name + number, live)
        if live and (source.name == "-" or Path(source.name).exists()):
            self._load(None)  # while the first audio is on its way
        with ExitStack() as opened:
            output, files = Output(), {}
            try:
                files = self._claim(targets or {}, opened)
                if targets and not files:
                    return
                output = self._output(index, files)
                audio = source.open(live)
            except (StreamersError, OSError) as error:
                self._fail(error, Output() if files else output, view)
                return
            transcriber = self._load(audio.duration)
            view = Listening(f"{view.title} · {self.model} on {transcriber.device}", live)
            try:
                self._run(transcriber, source, audio, output, view)
                for file in files.values():
                    file.publish()
            except (StreamersError, OSError) as error:
                self._fail(error, output, view)
            except KeyboardInterrupt:
                output.on_end(view.fields("interrupted"))
                if self.settings["live"]:  # Ctrl-C is how a live recording ends
                    for file in files.values():
                        file.publish()
                raise

    def _claim(self, targets: dict[str, Path], opened: ExitStack) -> dict[str, OutputFile]:
        files = {}
        for format, path in targets.items():
            try:
                files[format] = OutputFile(path, self.existing == "overwrite")
                opened.callback(files[format].close)
            except Taken:
                if self.existing != "skip":
                    raise
        return files

    def _output(self, index: int, files: dict[str, OutputFile]) -> Output:
        screen, number = self.console.screen, index if self.count > 1 else None
        outputs = [self.layout.output(format, file.write, number) for format, file in files.items()]
        if not files:
            outputs.append(self.layout.output(self.formats[0], self.console.write, number))
        elif screen:
            outputs.append(Transcript(screen.write))
        if screen:
            if files or (self.formats == ["text"] and not self.layout.timestamps):
                outputs.insert(0, ChunkTimes(screen))
            outputs.append(Provisional(screen))
        return Output.compose(*outputs)

    def _load(self, duration: float | None) -> Transcriber:
        if self._transcriber is None:
            live = self.settings["live"]
            on_cpu = candidates(self.loading["device"])[0] == "cpu"
            self.model = self.model or ("base" if live and on_cpu else "small")
            short = self.count == 1 and (duration or math.inf) <= _ONE_WINDOW_SECONDS
            self.console.on_step(f"Loading {self.model}")
            self._transcriber = Transcriber(
                self.model,
                workers=1 if live or short else None,
                progress=self.console,
                **self.loading,
            )
        return self._transcriber

    def _run(
        self,
        transcriber: Transcriber,
        source: Source,
        audio: Audio,
        output: Output,
        view: Listening,
    ) -> None:
        fields = {
            "model": self.model,
            "file": source.name,
            "language": None,
            "duration": audio.duration,
        }
        notices = _Notices(
            output, fields, lambda message: self.console.warn(f"{source.label}: {message}")
        )
        streamer = WhisperTextStreamer(
            transcriber.tokenizer,
            skip_prompt=True,
            callback_function=len,
            token_callback_function=output.on_tokens,
            on_chunk_start=output.on_chunk_start,
            **self.streaming,
        )
        self.console.show(view)
        if self.console.screen and self.settings["live"]:
            audio = _Metered(audio, view)
        listener = Output.compose(view, notices, output)
        if transcriber.transcribe(audio, streamer, listener, **self.settings).language is None:
            notices.on_language(None)
        output.on_end(view.fields("stop"))
        self.console.sum_up(view)

    def _fail(self, error: Exception, output: Output, view: Listening) -> None:
        self.failed = True
        self.console.error(explain(error))
        with suppress(StreamersError):  # it may be the output that failed
            output.on_error(explain(error))
            output.on_end(view.fields("error"))
