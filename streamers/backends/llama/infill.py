"""Encodes a gap in code with the tokens that the model was trained to fill one by."""

from ...errors import StreamersError
from ...requests.infill import InfillRequest
from .native import GgufTokenizer, LlamaModel

# Stand-ins for the names that a model saw in training, and that editors don't send.
_PROJECT = "project\n"
_OWN_FILE = "file\n"


def infill_ids(request: InfillRequest, model: LlamaModel, tokenizer: GgufTokenizer) -> list[int]:
    """The markers go in as ids, so code that spells one of them stays text."""
    marks = model.infill_tokens
    if marks.prefix is None or marks.suffix is None or marks.middle is None:
        raise StreamersError(
            "this model has no fill-in-the-middle tokens, so it can't complete code.\n"
            "Use one that has them, such as ibm-granite/granite-4.0-350m."
        )

    def plain(text: str) -> list[int]:
        return tokenizer.encode_continuation(text, parse_special=False)

    ids = []
    if marks.file is None:
        for _, code in request.snippets:
            ids += plain(f"{code}\n\n")
    else:
        if marks.project is not None:
            ids += [marks.project, *plain(_PROJECT)]
        for name, code in request.snippets:
            ids += [marks.file, *plain(f"{name}\n{code}")]
        ids += [marks.file, *plain(_OWN_FILE)]
    ids += [marks.prefix, *tokenizer.encode(str(request.prompt), parse_special=False)]
    ids += [marks.suffix, *plain(request.suffix), marks.middle]
    return tokenizer.with_bos(ids)
