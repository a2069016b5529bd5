"""What may be deleted in each language that can be cleaned, and which language a text is in.

A word that is not listed here is never deleted for being said twice, so "very very", "had had",
"die die" and "five five" stay.
"""

import re
from collections import Counter
from dataclasses import dataclass


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class CleaningRules:
    """The words of one language, in lower case."""

    filler: re.Pattern[str]
    """A sound of hesitation that is no word of the language."""
    never_twice: frozenset[str]
    """Doubled, it is a stutter, even with a comma between: "the, the"."""
    twice_over_a_comma: frozenset[str]
    """It can end one clause and start the next: "if I could, could you"."""
    twice_within_a_clause: frozenset[str]
    """Doubled, it is a stutter only where a clause starts: not in "she came in in May"."""
    leading_on: frozenset[str]
    """No comma follows it, but for a hesitation: "to the, um, shop"."""
    conjunctions: frozenset[str]
    subordinators: frozenset[str]
    meant: re.Pattern[str]
    """Phrases in which a repetition, or what looks like a filler, is meant."""
    telltales: frozenset[str]
    """Common words that other languages seldom have."""

    def is_small_word(self, word: str) -> bool:
        return (
            word in self.never_twice
            or word in self.twice_over_a_comma
            or word in self.twice_within_a_clause
            or word in self.leading_on
        )


def _phrases(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})(?!\w)", re.IGNORECASE)


_ENGLISH = CleaningRules(
    filler=re.compile("u+h+m*|u+m+|er|erm+|h+m+|mmm+"),
    never_twice=_words(
        "i we he she they the a an my our your their its and but or if because when where how"
        " what which who whether although i'm i've i'd i'll we're we've we'd we'll he's she's"
        " they're they've they'd they'll you're you've you'd you'll it's it'll that's there's"
        " what's let's"
    ),
    twice_over_a_comma=_words(
        "to of for with from at as into were would could should might don't didn't doesn't"
        " can't couldn't wouldn't won't wasn't isn't went think thought want wanted just"
        " is was are am have has"
    ),
    twice_within_a_clause=_words("it you this these those there in on by did then so"),
    leading_on=_words(
        "the a an my our your their his its this these some any every very to of for with from"
        " at in on by about into as than like is was are were am be been have has had would"
        " could should will can i we he she they i'm i've we're they're you're it's that's"
        " there's and but or because if when that which who just think"
    ),
    conjunctions=_words("and but or so because"),
    subordinators=_words("if when whenever once what whatever as while unless since where all"),
    meant=_phrases(
        r"u[hm]\s+(?:huh|hum|hmm?|oh)",
        r"m+\s+hmm?",
        r"(?<![\w,]\s)uh\s+uh(?=[.!])",
        r"(?:so|neither|nor)\s+(?:do|does|did|am|are|is|was|were|ha\w+|can|will|\w+ould)\s+\w+,",
        r"(?:(?:talk|speak|listen|refer|relat|object|respond)\w*|spoken?|used|forward)\s+to\s+to",
        r"(?P<link>(?:a|the)\s+(?!lot|kind|sort)\w+\s+of)\s+(?P=link)",
        r"a\s+just\s+just",
        r"so,?\s+so\s+(?!(?:i|we|you|he|she|they|it|the|that|this|there|what|when|if|in|my)\b)\w+",
        # "What it is is odd", and "the man he was was kind".
        r"(?:wh\w+|how|all)\s+(?:\w+\s+){0,3}(?P<verb>is|was|are|have|has)\s+(?P=verb)",
        r"(?<=\w\s)(?:i|we|you|he|she|it|they)\s+(?P<own>is|was|are|have|has)\s+(?P=own)",
    ),
    telltales=_words(
        "the and that with you this have it it's what they she were would there their about which"
        " from because when think know going don't didn't i'm that's we're you're yeah yes well"
        " really went said your our been could should but not very much thank thanks like just"
        " who how why where then them some people good right does did can out uh had has"
        " get got need here now one two hello please than these those into after before other"
    ),
)

_GERMAN = CleaningRules(
    filler=re.compile("[äö]+h+m*|ä+m+|e+h+m+|u+h+m*|h+m+|mmm+"),
    never_twice=_words("und oder dass weil wenn ob im am zum zur vom beim ins"),
    twice_over_a_comma=_words(
        "ich du er wir man ein eine einen einem einer mein meine meinen unser unsere aber also"
        " in von bei für habe hab haben bin ist sind"
    ),
    twice_within_a_clause=_words("es mit auf an zu wie was dann"),
    leading_on=_words(
        "der die das den dem des eine einen einem einer mein meine meinen unser unsere im am zum"
        " zur vom beim ins in von bei für sehr und oder aber dass weil wenn ob"
    ),
    conjunctions=_words("und oder aber denn also"),
    subordinators=_words("wenn was wer als weil dass ob wie"),
    meant=_phrases(r"und\s+und\s+und(?=[,.!…])", r"m?hm\s+hm"),
    telltales=_words(
        "und ich nicht ist das wir auch eine einen einem sich mit auf für dass aber wie noch nur"
        " oder wenn haben habe sind wird werden uns schon sehr jetzt dann weil zum zur ein sie"
        " nach bei vom gibt kann danke bitte heute morgen uhr äh ähm"
    ),
)

_FRENCH = CleaningRules(
    filler=re.compile("h?e+u+h+m*|he+u+|eum+|hum+|u+h+m*|h+m+|mmm+"),
    never_twice=_words(
        "je il ils on le les du des au aux de et mais ou que quand mon ma mes notre votre cette"
        " ces dans c'est c'était j'ai j'étais qu'il qu'on"
    ),
    twice_over_a_comma=_words("tu la un une ce à qui pour avec sur par donc"),
    twice_within_a_clause=_words("ça"),
    leading_on=_words(
        "le la les un une du des au aux de à en dans sur par pour avec mon ma mes notre votre ce"
        " cette ces très je tu il on ils est suis sont c'est j'ai et mais ou que qui quand"
    ),
    conjunctions=_words("et mais ou donc car alors"),
    subordinators=_words("si quand lorsque comme puisque"),
    meant=_phrases(r"la\s+la\s+la", r"hum,?\s+hum", r"qui\s+de\s+qui"),
    telltales=_words(
        "je est c'est nous vous une dans pour avec pas qui sur ils elle j'ai très aussi cette sont"
        " suis été était oui merci alors donc beaucoup bonjour ça au aux fait peut être avons"
        " qu'il qu'on n'est pense euh"
    ),
)

_SPANISH = CleaningRules(
    filler=re.compile("e+h+m*|e+m+|u+h+m*|h+m+|mmm+"),
    never_twice=_words("el los las del al de en con y o pero que porque cuando mi su nuestro"),
    twice_over_a_comma=_words("yo la lo un una me te se le nos a por"),
    twice_within_a_clause=_words("es él"),
    leading_on=_words(
        "el la los las lo un una unos unas del al a de en con por para mi su nuestro muy me te se"
        " le nos es son y o pero que porque cuando"
    ),
    conjunctions=_words("y o pero porque entonces"),
    subordinators=_words("si cuando como aunque"),
    meant=_phrases(r"la\s+la\s+la", r"el\s+que\s+que"),
    telltales=_words(
        "el los las y yo pero muy hay qué cuando también tengo tiene estoy fue eso esto ellos"
        " nosotros usted gracias entonces bueno ahora hacer creo sí más mucho quiero puede hoy"
        " mañana ayer pues hola"
    ),
)

RULES = {"en": _ENGLISH, "de": _GERMAN, "fr": _FRENCH, "es": _SPANISH}

OTHER = "other"
# Neighbours of those languages, in which "um", "er" and "em" are words.
_OTHER_TELLTALES = _words(
    "não você uma é são muito isso ele ela eu tem tenho então também obrigado obrigada foi meu"
    " minha ao pra já vou comprei quero dois"  # Portuguese
    " het een niet ik zijn dat ook maar voor naar hij wij zij heeft nog geen wel"  # Dutch
    " og ikke jeg det på att och inte jag är ekki að"  # the Nordic languages
    " che sono è della questo anche perché molto gli più"  # Italian
    " amb però això molt és els"  # Catalan
)
_ENGLISH_UM = re.compile(r"\bUm, |, um, ")
_WORD = re.compile(r"\w+(?:'\w+)?")


def language_votes(text: str) -> Counter[str]:
    """For each language of `RULES`, and for `OTHER`, how many of its telltale words `text` has."""
    words = set(_WORD.findall(text.lower().replace("’", "'")))
    votes = Counter({code: len(words & rules.telltales) for code, rules in RULES.items()})
    votes[OTHER] = len(words & _OTHER_TELLTALES)
    if _ENGLISH_UM.search(text):
        votes["en"] += 1
    return +votes
