"""Remembers people's voices, so that a transcript can name its speakers.

Each name has one JSON file of prints, which only the user can read. It lies with the user's data,
where clearing a cache does not reach. No audio is kept.
"""

import hashlib
import json
import logging
import math
import os
import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .atomic import replacing
from .errors import StreamersError
from .requests.transcription import KnownVoice, TranscriptionRequest
from .text_files import Warn

if TYPE_CHECKING:
    from .backends.models.store import ModelProgress
    from .backends.speech.speakers.enrolment import Sample

__all__ = ["KnownVoice", "add_voice", "known_voices", "remove_voice", "voices_dir"]

FORMAT = 1
_MAX_NAME_CHARACTERS = 100
_MAX_PRINTS = 10  # for a name and a model. A further one takes the place of the oldest.
_MAX_FILE_BYTES = 10_000_000
_PRINT_KEYS = ("model", "seconds", "narrow", "vector")
_FILE_NAME = re.compile(r"[0-9a-f]{24}\.json")
_NUMBERED_LABEL = re.compile(r"speaker \d+", re.IGNORECASE)
_REORDERS_TEXT = re.compile("[\u202a-\u202e\u2066-\u2069]")

log = logging.getLogger(__name__)


def voices_dir() -> Path:
    if chosen := os.environ.get("STREAMGEN_DATA_DIR"):
        return Path(chosen).expanduser().absolute() / "voices"
    import platformdirs

    return platformdirs.user_data_path("streamgen", appauthor=False) / "voices"


def known_voices(warn: Warn = log.warning) -> list[KnownVoice]:
    """Every stored print, by name. A file that can't be read is passed over, with a warning."""
    voices: list[KnownVoice] = []
    for path in sorted(voices_dir().glob("*.json")):
        if _FILE_NAME.fullmatch(path.name):
            try:
                voices += _read(path)
            except StreamersError as error:
                warn(str(error))
    return sorted(voices, key=lambda voice: voice.name.casefold())


def add_voice(
    name: str,
    audio: Any,
    *,
    speaker: str | int | None = None,
    voice_model: str | os.PathLike[str] | None = None,
    start: float = 0,
    end: float | None = None,
    offline: bool = False,
    progress: "ModelProgress | None" = None,
    warn: Warn = log.warning,
) -> "Sample":
    """Remember the voice in `audio`, which is what `Transcriber.transcribe` takes.

    Of several voices, `speaker` is the one with that label in a transcript, such as "Speaker 2".
    Another sample for a name is kept beside the earlier ones, unless it is somebody else's.
    """
    from .backends.speech.speakers.enrolment import compare_with_known, hear_sample

    name = checked_name(name)
    path = _path_of(name)
    earlier = [each._replace(name=name) for each in _read(path)] if path.exists() else []
    others = [each for each in known_voices(warn) if _path_of(each.name) != path]
    request = TranscriptionRequest(
        audio,
        speakers=True,
        voice_model=voice_model,
        voices=[*earlier, *others],
        start=start,
        end=end,
    )
    sample = hear_sample(name, request, speaker, offline, progress, warn)
    voice = sample.voice
    compare_with_known(voice, request.voices, warn)
    same_model = [each for each in earlier if each.model == voice.model and each != voice]
    other_models = [each for each in earlier if each.model != voice.model]
    _write(path, [*other_models, *[*same_model, voice][-_MAX_PRINTS:]])
    return sample


def remove_voice(name: str) -> None:
    """Delete every print of this name, in any letter case."""
    try:
        _path_of(name).unlink()
    except FileNotFoundError:
        raise StreamersError(f"no voice is called {name!r:.120}. See: streamgen voices") from None


def checked_name(name: str) -> str:
    """`name` with single spaces. It raises ValueError for one that can't label a speaker."""
    tidy = _tidied(name)
    has_controls = any(unicodedata.category(each) in ("Cc", "Cs") for each in tidy)
    if not any(map(str.isalnum, tidy)) or has_controls or _REORDERS_TEXT.search(tidy):
        raise ValueError(f"a name needs a letter, and no control character: {name!r:.120}")
    if len(tidy) > _MAX_NAME_CHARACTERS:
        raise ValueError(f"{name!r:.40}... is over a name's limit of {_MAX_NAME_CHARACTERS}.")
    if _NUMBERED_LABEL.fullmatch(tidy):
        raise ValueError(f"{tidy!r} is what a stranger is called. Give the person's name.")
    return tidy


def _tidied(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _path_of(name: str) -> Path:
    """The name is hashed, so that any is safe in any file system."""
    key = _tidied(name).casefold().encode(errors="backslashreplace")
    return voices_dir() / f"{hashlib.sha256(key).hexdigest()[:24]}.json"


def _write(path: Path, voices: list[KnownVoice]) -> None:
    prints = [{key: getattr(voice, key) for key in _PRINT_KEYS} for voice in voices]
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            fields = {"format": FORMAT, "name": voices[-1].name, "prints": prints}
            file.write(json.dumps(fields).encode())
    except OSError as error:
        raise StreamersError(
            f"can't store the voice in {path.parent}: {error.strerror}. "
            "Set STREAMGEN_DATA_DIR to another folder."
        ) from None


def _read(path: Path) -> list[KnownVoice]:
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(_MAX_FILE_BYTES))
        if fields["format"] > FORMAT:
            raise StreamersError(f"the voice in {path} is from a later streamgen. Upgrade.")
        name = checked_name(fields["name"])
        return [_voice(name, each) for each in fields["prints"]]
    except OSError as error:
        raise StreamersError(f"can't read the voice in {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StreamersError(
            f"the voice in {path} is damaged. Delete that file, and add the voice again."
        ) from None


def _voice(name: str, fields: dict[str, Any]) -> KnownVoice:
    vector = tuple(map(float, fields["vector"]))
    seconds, narrow = float(fields["seconds"]), float(fields["narrow"])
    is_unit = math.isclose(math.hypot(*vector), 1, abs_tol=0.01)
    if not (is_unit and 0 < seconds < math.inf and 0 <= narrow <= 1):
        raise ValueError("no sample gives such a print")
    return KnownVoice(name, str(fields["model"]), vector, seconds, narrow)
