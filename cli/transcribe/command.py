"""`streamgen transcribe` turns recordings, a live stream or the microphone into text."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from typer import Typer

from streamers import StreamersError, TranscriptionRequest
from streamers.backends.models.voice_fallback import voice_model_if_any
from streamers.clocks import clock
from streamers.errors import OutputError, UsageError
from streamers.events import End, Event, Gap
from streamers.events.jobs import Output, failure
from streamers.formats import Layout
from streamers.protocols import SpeechBackend
from streamers.transcripts import SavedTranscript, is_transcript, read_transcript
from streamers.transcripts.corrections import Corrections
from streamers.voices import KnownVoice, known_voices

from ..errors import explain
from ..hosting.opening import find_speech_model, open_backend
from ..hosting.options import SMALLER_SPEECH_MODELS, ClusterOptions, SpeechModelOptions
from ..hosting.resident.progress_relay import ProgressRelay
from ..options.config_file import config_path
from ..options.declaring import OptionConflict, add_command, refuse_together
from ..output_files import refuse_writing_inputs
from ..signals import interrupt, second_interrupt
from ..terminal.console import Console
from ..terminal.streams import STDERR
from .audio import AudioOptions, RecognitionOptions
from .files import Files, plan_targets
from .jobs import Recordings, replay, until_abandoned
from .page_recording import PageRecording
from .panel import ChunkTimes, Provisional, TranscriptionPanel, Voices
from .transcript import CorrectionOptions, TranscriptOptions

SECTIONS = {
    "Common options": "--model --language --format --timestamps --speakers --beside --mic",
    "Files": "--output-dir --output-file --suffix --skip-existing --overwrite --no-copy",
    "Speakers": "--speaker-count --speaker-names --channels --no-voices --voice-model",
    "Corrections": "--clean --replace --rename --times-from",
    "Subtitles": "--max-line-width --max-line-count --max-cps --speaker-labels --highlight-words",
    "Live audio": "--live --mic-device --until-silence --pcm",
    "What is heard": "--start --end --track --task --vocabulary --initial-prompt --beam-size"
    " --no-vad",
    "Output": "--word-timestamps --chunk --special --panel --stats",
    "Speed and hardware": "--keep --device --threads --compute-type --no-resume --no-cache"
    " --cluster --cluster-timeout --cluster-insecure",
}

Outcome = Literal["done", "skipped", "failed"]
_FORMATS_WITHOUT_GAPS = {"text", "srt", "vtt", "tsv"}
_NUMBERED = re.compile(r"Speaker (\d\d?)", re.IGNORECASE)


def register(app: Typer) -> None:
    add_command(app, "transcribe", transcribe, SECTIONS)


def transcribe(
    audio: AudioOptions,
    model: SpeechModelOptions,
    recognition: RecognitionOptions,
    output: TranscriptOptions,
    correction: CorrectionOptions,
    runtime: ClusterOptions,
) -> None:
    """Turn speech into text.

    \b
    Examples:
      streamgen transcribe talk.mp3
      streamgen transcribe --speakers interview.m4a
      streamgen transcribe --clean -f docx --beside interview.m4a
      streamgen transcribe -f srt,text --beside lectures/*.mp4
      streamgen transcribe -f docx --beside --rename "Speaker 2=Bob" interview.md
      streamgen transcribe --mic
      ffmpeg -i rtmp://localhost/talk -f wav - | streamgen transcribe --live -
    """
    refuse_together("--mic", audio.uses_microphone, beside=output.beside)
    refuse_together("--cluster", runtime.cluster, mic=audio.uses_microphone, live=audio.live)
    refuse_together(
        "--times-from", correction.times_from, mic=audio.uses_microphone, live=audio.live
    )
    if correction.times_from and len(audio.names) > 1:
        raise OptionConflict(
            "--times-from goes with one transcript. Run them apart.", "--times-from"
        )
    corrections = correction.corrections(recognition.renamings)
    targets = plan_targets(audio.names, output.formats, output.naming)
    refuse_writing_inputs(
        [path for paths in targets for path in paths.values()],
        _files_read(audio, model, recognition, correction),
        advice="Name another output." if output.output_file else "Use --suffix.",
    )
    try:
        requests = [
            output.applied_to(recognition.applied_to(audio.request(index)))
            for index in range(len(audio.names))
        ]
    except UsageError:
        raise
    except (StreamersError, ValueError) as error:
        raise UsageError(str(error)) from None
    if corrections.names and not requests[0].labels_speakers:
        requests = [replace(request, speakers=True) for request in requests]
    model_name = model.name(requests[0], runtime.is_remote)
    needs_speaker_model = requests[0].labels_speakers and not recognition.channels

    with runtime.console(SMALLER_SPEECH_MODELS, not targets[0]) as console, ExitStack() as stack:

        def connect(may_download: bool) -> SpeechBackend:
            offline = runtime.offline or not may_download
            fetches_speakers = needs_speaker_model and not runtime.is_remote
            if fetches_speakers:
                from streamers.backends.transcriber import prepare_speakers

                interrupt.wait_for(lambda: prepare_speakers(requests[0], offline, console))
            spec = find_speech_model(model, model_name, offline, console, runtime)
            if fetches_speakers and not recognition.voice_model:
                interrupt.wait_for(
                    lambda: voice_model_if_any(runtime.offline, console, retries=True)
                )
            upcoming = (
                request
                for request, paths in zip(requests, targets, strict=True)
                if _needs_model(request, paths, output)
            )
            # The system grants the microphone to the user's terminal, not to a resident process.
            place = None if audio.uses_microphone else runtime
            return stack.enter_context(open_backend(spec, console, place, upcoming))

        for warning in filter(None, [output.naming.warning, *recognition.warnings]):
            console.warn(warning)
        if needs_speaker_model and not recognition.no_voices:
            voices = known_voices(console.warn)
            requests = [_with_voices(request, voices, corrections.names) for request in requests]
        job = Recordings(model_name, connect, interrupt)
        inputs = _Inputs(console, output, job, corrections, correction.times_from, len(requests))
        for name, request, paths in zip(audio.names, requests, targets, strict=True):
            inputs.take(name, request, paths)
        inputs.sum_up()


def _files_read(
    audio: AudioOptions,
    model: SpeechModelOptions,
    recognition: RecognitionOptions,
    correction: CorrectionOptions,
) -> list[str | Path | None]:
    files: list[str | Path | None] = [correction.times_from, correction.replace, config_path()]
    files += [recognition.voice_model, *(recognition.vocabulary or ())]
    if not audio.uses_microphone:
        files += audio.names
    if model.model and os.path.isdir(model.model):  # noqa: PTH112  Path's raises for a long name
        files += Path(model.model).iterdir()
    elif model.model:
        files.append(Path(model.model))
    return files


def _reads_a_file(request: TranscriptionRequest) -> bool:
    """False for stdin, a pipe and the microphone, which can't be read again."""
    return isinstance(request.audio, str) and os.path.isfile(request.audio)  # noqa: PTH113


def _is_transcript(request: TranscriptionRequest) -> bool:
    return is_transcript(request.audio, expects_audio=bool(request.live or request.pcm_rate))


def _with_voices(
    request: TranscriptionRequest, voices: list[KnownVoice], renamed: Iterable[str]
) -> TranscriptionRequest:
    """A speaker who is to be renamed by number keeps that label, so that the new name wins."""
    if not voices:
        return request
    numbers = {int(found[1]) for old in renamed if (found := _NUMBERED.fullmatch(old))}
    names = list(request.speaker_names)
    for number in range(len(names) + 1, max(numbers, default=0) + 1):
        names.append(f"Speaker {number}" if number in numbers else "")
    return replace(request, voices=voices, speaker_names=names)


def _written_language(request: TranscriptionRequest) -> str | None:
    """The language of all the text, if the request fixes that."""
    if request.task == "translate":
        return "en"
    return None if "," in (request.language or "") else request.language


def _needs_model(
    request: TranscriptionRequest, paths: dict[str, Path], output: TranscriptOptions
) -> bool:
    """Whether this input is a recording that will be transcribed, as far as can be told early."""
    exist = [path.exists() for path in paths.values()]
    if output.existing == "skip" and exist and all(exist):
        return False
    if output.existing == "refuse" and any(exist):
        return False
    return _reads_a_file(request) and not _is_transcript(request)


@dataclass
class _Inputs:
    """Takes each input to its outputs. One that fails is reported, and the rest go on."""

    console: Console
    output: TranscriptOptions
    job: Recordings
    corrections: Corrections
    times_from: Path | None
    count: int
    _tally: Counter[Outcome] = field(default_factory=Counter)

    def take(self, name: str, request: TranscriptionRequest, paths: dict[str, Path]) -> None:
        try:
            outcome = self._transcribe(name, request, paths)
        except OutputError as error:
            outcome = "failed"
            self.console.error(str(error))
        self._tally[outcome] += 1
        if self.count > 1:
            self.console.tell(f"{outcome}: {name}")

    def sum_up(self) -> None:
        tally = self._tally
        if self.count > 1:
            self.console.tell(
                f"{tally['done']} done, {tally['skipped']} skipped, {tally['failed']} failed"
            )

    def _transcribe(
        self, name: str, request: TranscriptionRequest, paths: dict[str, Path]
    ) -> Outcome:
        events, has_speakers = self._events(name, request)
        names = [name, str(self.times_from)] if self.times_from else [name]
        folder, may_copy = self.output.naming.folder_of(name), not self.output.no_copy
        recording = PageRecording(names, folder, request.track, may_copy, self.console)
        layout = recording.applied_to(self.output.layout(has_speakers))
        with Files(
            paths, layout, self.output.existing, request.live, repeatable=_reads_a_file(request)
        ) as files:
            if paths and not files.claimed:
                return "skipped"
            for file in files.claimed:
                for spared in file.spared:
                    self.console.note(f"{spared} has an earlier run's words, and is left as it is.")
            if request.live:
                second = files.enter_context(second_interrupt())
                events = until_abandoned(events, request, interrupt, second)
            corrections = replace(self.corrections, language=_written_language(request))
            events = corrections.applied_to(events, request.label, request.live)
            return self._play(events, request, self._outputs(layout, files))

    def _events(self, name: str, request: TranscriptionRequest) -> tuple[Iterable[Event], bool]:
        """The input's events, and whether they have speakers."""
        try:
            saved = interrupt.wait_for(lambda: self._saved_transcript(request))
        except (StreamersError, OSError) as error:
            return failure(StreamersError(explain(error)), request.index), False
        if saved is None:
            return self.job.events(request, name), request.labels_speakers
        typed = self.output.typed
        if self.corrections.clean:
            typed -= {"language"}  # which then has an effect
        if "html" in self.output.formats:
            typed -= {"track"}  # which chooses what the page plays
        return replay(saved, request, typed), bool(saved.speakers)

    def _saved_transcript(self, request: TranscriptionRequest) -> SavedTranscript | None:
        """The input, unless it is audio."""
        if _is_transcript(request):
            saved = read_transcript(request.audio, request.label)
            if self.times_from:
                return saved.with_times_from(read_transcript(self.times_from))
            return saved
        if self.times_from:
            raise StreamersError(
                f"found no transcript at {request.label}.\n"
                "--times-from is for a corrected transcript in md, html, srt, vtt or json."
            )
        return None

    def _play(
        self, events: Iterable[Event], request: TranscriptionRequest, outputs: list[Output]
    ) -> Outcome:
        ends: list[End] = []

        def note_end(event: Event) -> None:
            if isinstance(event, End):
                ends.append(event)

        def tell_of_gap(event: Event) -> None:
            if isinstance(event, Gap):
                times = f"{clock(event.start)} to {clock(event.end)}"
                self.console.warn(f"{request.label}: speech not transcribed, {times}")

        outputs = [*outputs, note_end]
        if not _FORMATS_WITHOUT_GAPS.isdisjoint(self.output.formats):
            outputs.append(tell_of_gap)
        relayed = TranscriptionPanel(request, self.count)
        with closing(ProgressRelay(relayed.line)) as relay:
            if self._next_command_draws():
                outputs += [relayed, relay]
            self.console.play(events, TranscriptionPanel(request, self.count), outputs)
        return "failed" if ends[-1].finish_reason == "error" else "done"

    def _next_command_draws(self) -> bool:
        """Whether this is early in a pipeline whose last command has the terminal."""
        console = self.console
        return os.isatty(STDERR) and not (console.screen or console.on_terminal or console.quiet)

    def _outputs(self, layout: Layout, files: Files) -> list[Output]:
        console, screen = self.console, self.console.screen
        data = files if files.claimed else self.output.stdout_output(layout, console.write)
        if not screen:
            return [data]
        is_plain_text = self.output.formats == ["text"] and not layout.timestamps
        if not (files.claimed or is_plain_text):
            return [data, Provisional(screen)]
        # The terminal shows the words with their times or speakers, whatever the files get.
        voices = Voices(screen.write if files.claimed else console.write)
        margin = voices if layout.speakers else ChunkTimes(screen)
        shown: list[Output] = [margin, Layout().output("text", voices.write), Provisional(screen)]
        return [files, *shown] if files.claimed else shown
