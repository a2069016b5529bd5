"""The particles that Korean writes straight after a word, and whose form depends on its end."""

import re
import unicodedata

# Each has one form after a consonant, and one after a vowel.
_PAIRS = [
    pair.split("/")
    for pair in (
        *("이에요/예요", "이었/였", "이라/라", "이란/란", "이랑/랑", "이나/나", "이든/든"),
        *("이며/며", "이야/야", "으로/로", "은/는", "을/를", "과/와", "이/가"),
    )
]
_COPULA = "입니다|입니까|이다|이고|이죠|이지만|인데|인가요|인|(?:이었|였)(?:다|고|어요|습니다|는데)"
_PARTICLES = re.compile(
    "(?:들|님|씨)?"
    "(?:의|에서|에게서?|에|께서?|한테서?|도|만큼|만|부터|까지|처럼|보다|마다|밖에|조차|마저|뿐|같이"
    "|하고|대로|으?로[서써]?|이?라(?:고|는|면|서|도)|이?(?:란|랑|나|든지?|며|야)|[은는을를과와]){0,3}"
    f"(?:이|가|이에요|예요|요|{_COPULA})?"
)
_HANGUL = re.compile("[가-힣\u1100-\u11ff]{0,40}")
_FINALS = 28  # syllables come in runs of this many, of which the first ends in its vowel
_RIEUL = 8


def hangul_at(text: str, start: int) -> str:
    """The Korean letters from `start` on."""
    found = _HANGUL.match(text, start)
    return found[0] if found else ""


def are_particles(ending: str, word: str) -> bool:
    """Whether `ending` is only particles. After one syllable it is as likely to make a new word."""
    is_long_enough = len(_composed(word)) > 1
    return bool(ending) and is_long_enough and bool(_PARTICLES.fullmatch(_composed(ending)))


def particles_after(word: str, ending: str) -> str:
    """`ending` in the form that it has after `word`. Only Korean spelling tells which that is."""
    last, particles = _composed(word)[-1], _composed(ending)
    if not "가" <= last <= "힣":
        return ending
    final = (ord(last) - ord("가")) % _FINALS
    for after_consonant, after_vowel in _PAIRS:
        for form in (after_consonant, after_vowel):
            # Before more syllables, 이 is the verb "to be", which can follow any word.
            if particles.startswith(form) and (form != "이" or particles == form):
                is_open = final == 0 or (final == _RIEUL and after_vowel == "로")
                return (after_vowel if is_open else after_consonant) + particles.removeprefix(form)
    return ending


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
