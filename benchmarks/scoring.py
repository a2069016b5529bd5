"""Error rates against a recording's reference: NAME.tsv (text in the last column) or NAME.txt."""

import jiwer
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer


def errors(audio, text, english=True):
    """Percentages of errors and of deletions: of words in English, otherwise of characters."""
    if (table := audio.with_suffix(".tsv")).exists():
        reference = " ".join(row.split("\t")[-1] for row in table.read_text().splitlines()[1:])
    else:
        reference = audio.with_suffix(".txt").read_text()
    normal = EnglishTextNormalizer() if english else BasicTextNormalizer()
    texts = [normal(each) for each in (reference, text)]
    found = jiwer.process_words(*(t if english else " ".join("".join(t.split())) for t in texts))
    return 100 * found.wer, 100 * found.deletions / len(found.references[0])
