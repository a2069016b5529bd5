"""Says why a request to the hub failed, and what to do about it."""

import math
from typing import Any

from ...errors import StreamersError
from . import downloads

_KEPT = "The parts that have arrived are kept."
_LOG_IN = "set HF_TOKEN to a token from https://huggingface.co/settings/tokens"


def explain(error: Exception, repo: str, revision: str) -> StreamersError:
    if isinstance(error, downloads.WrongHash):
        return StreamersError(
            f"can't download {repo}: {error}.\n"
            "That copy was deleted. Run this again, and check any proxy or mirror if it recurs."
        )
    status = downloads.status_of(error)
    if status in (401, 403, 404):
        return StreamersError(_refusal(downloads.reply_of(error), repo, revision))
    if status == 429:
        seconds = downloads.wait_asked_by(error)
        when = f"in {math.ceil(seconds / 60)} min" if seconds else "later"
        return StreamersError(
            f"can't download {repo}: the hub has had too many requests from you (HTTP 429).\n"
            f"Run this again {when}. With HF_TOKEN set, it allows more. {_KEPT}"
        )
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    return StreamersError(
        f"can't download {repo}: {reason}\nCheck the network, then run this again. {_KEPT}"
    )


def _refusal(reply: Any, repo: str, revision: str) -> str:
    """The status alone says little: with no token, a gated repo and a missing one both give 401."""
    status = reply.status_code
    code = reply.headers.get("X-Error-Code")
    has_token = "Authorization" in reply.request.headers
    if status == 401 and has_token and code != "RepoNotFound":
        return (
            f"the hub does not accept your token, so {repo} can't be fetched (HTTP 401).\n"
            f"It may have expired. Unset it or run `hf auth logout`, or {_LOG_IN}"
        )
    if code == "GatedRepo":
        then = "check that your token may read gated repos." if has_token else _LOG_IN
        return f"{repo} is gated.\nAsk for access at https://huggingface.co/{repo}, then {then}"
    if code == "RevisionNotFound":
        return f"{repo} has no branch, tag or commit {revision!r}. Check the revision."
    is_about_repo = "/api/models/" in reply.request.url.path
    if code == "RepoNotFound" or (is_about_repo and status != 403):
        private = "your token must be allowed to read it." if has_token else _LOG_IN
        return f"the hub has no model {repo!r}.\nCheck the name. If the repo is private, {private}"
    message = reply.headers.get("X-Error-Message") or reply.reason_phrase
    return (
        f"can't download {repo}: {reply.request.url.host} says {message!r} (HTTP {status}).\n"
        f"Check your access to the repo, then run this again. {_KEPT}"
    )
