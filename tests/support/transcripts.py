"""Small transcripts with known word times, and their export in this process."""

import json

from streamers import TranscriptionRequest
from streamers.formats import Layout
from streamers.transcripts import is_transcript, read_transcript
from streamgen.transcribe.jobs import replay


def segment(start, text, speaker=None):
    """Each word takes 0.3 s, and the next starts 0.1 s after it."""
    words = [
        {
            "word": " " + word,
            "start": round(start + 0.4 * at, 2),
            "end": round(start + 0.4 * at + 0.3, 2),
            "probability": 0.5,
        }
        for at, word in enumerate(text.split())
    ]
    found = {"start": start, "end": words[-1]["end"], "text": " " + text, "words": words}
    return found | ({"speaker": speaker} if speaker else {})


def save_json(path, segments, **more):
    path.write_text(json.dumps({"segments": segments, "language": "en", **more}))
    return path


def events_of(path, times_from=None, typed=(), **options):
    request = TranscriptionRequest(path, **options)
    assert is_transcript(path)
    saved = read_transcript(path)
    if times_from:
        saved = saved.with_times_from(read_transcript(times_from))
    return list(replay(saved, request, typed))


def exported(path, format, layout=None, **options):
    return (layout or Layout(words=True)).render(format, events_of(path, **options))


def of_type(events, *types):
    return [event for event in events if event.type in types]


def word_times(events):
    words = [word for chunk in of_type(events, "chunk_end") for word in chunk.words]
    return [(word.word.strip(), word.start, word.end) for word in words]
