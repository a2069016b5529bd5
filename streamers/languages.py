"""Whisper's languages, by code or by English name."""

from .errors import StreamersError

_TABLE = """
    afrikaans=af albanian=sq amharic=am arabic=ar armenian=hy assamese=as azerbaijani=az
    bashkir=ba basque=eu belarusian=be bengali=bn bosnian=bs breton=br bulgarian=bg burmese=my
    cantonese=yue castilian=es catalan=ca chinese=zh croatian=hr czech=cs danish=da dutch=nl
    english=en estonian=et faroese=fo farsi=fa filipino=tl finnish=fi flemish=nl french=fr
    galician=gl georgian=ka german=de greek=el gujarati=gu haitian=ht haitian_creole=ht hausa=ha
    hawaiian=haw hebrew=he hindi=hi hungarian=hu icelandic=is indonesian=id italian=it
    japanese=ja javanese=jw kannada=kn kazakh=kk khmer=km korean=ko lao=lo latin=la latvian=lv
    letzeburgesch=lb lingala=ln lithuanian=lt luxembourgish=lb macedonian=mk malagasy=mg
    malay=ms malayalam=ml maltese=mt mandarin=zh maori=mi marathi=mr moldavian=ro moldovan=ro
    mongolian=mn myanmar=my nepali=ne norwegian=no nynorsk=nn occitan=oc panjabi=pa pashto=ps
    persian=fa polish=pl portuguese=pt punjabi=pa pushto=ps romanian=ro russian=ru sanskrit=sa
    serbian=sr shona=sn sindhi=sd sinhala=si sinhalese=si slovak=sk slovenian=sl somali=so
    spanish=es sundanese=su swahili=sw swedish=sv tagalog=tl tajik=tg tamil=ta tatar=tt
    telugu=te thai=th tibetan=bo turkish=tr turkmen=tk ukrainian=uk urdu=ur uzbek=uz
    valencian=ca vietnamese=vi welsh=cy yiddish=yi yoruba=yo
"""
CODES = dict(pair.replace("_", " ").split("=") for pair in _TABLE.split())
_NAMES = {CODES[name]: name for name in ("spanish", "persian", "tagalog", "romanian", "punjabi")}


def language_code(language: str) -> str | None:
    """`de` for `de`, `de-AT` or `German`. None for `auto`."""
    name = language.strip().lower()
    code = name.replace("_", "-").partition("-")[0]
    if name == "auto":
        return None
    if name in CODES or code in CODES.values():
        return CODES.get(name, code)
    from difflib import get_close_matches

    guess = get_close_matches(name, CODES, 1)
    hint = f"Did you mean {guess[0].title()}?" if guess else "Give a code or an English name."
    raise StreamersError(f"Whisper has no language {language!r}. {hint}")


def language_name(code: str) -> str:
    """In English and in lower case, as Whisper has it. Empty for an unknown code."""
    return _NAMES.get(code) or next((name for name, each in CODES.items() if each == code), "")
