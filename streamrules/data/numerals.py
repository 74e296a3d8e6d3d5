"""Numbers as they are written in different countries, such as `1,440.50` and `1.440,50`.

Most texts can be only one number. For the others, such as `1,440`, a column's spelling decides.
"""

import re

POINT = "1,234.5"
COMMA = "1234,5"
POINTS_AND_COMMA = "1.234,5"
SPACED = "1 234"
DECIMAL_MARKS = {POINT: ".", COMMA: ",", POINTS_AND_COMMA: ",", SPACED: None}
"""The decimal mark of each spelling. A spelling is named by an example of it."""
SPACES = " \u00a0\u202f\u2009"
"""Between thousands these look alike, and programs differ in which they write."""
GROUP_MARKS = SPACES + "'\u2019"
"""These separate thousands in any spelling."""

_PATTERNS = {
    decimal: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:{re.escape(other)}\d{{3}})+"
        rf"|[1-9]\d{{0,2}}(?:[{GROUP_MARKS}]\d{{3}})+)(?:{re.escape(decimal)}\d+)?(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for decimal, other in (".,", ",.")
}
_TO_PLAIN = {
    decimal: str.maketrans({**dict.fromkeys(GROUP_MARKS + other), decimal: "."})
    for decimal, other in (".,", ",.")
}


def readings(text: str) -> dict[str, str]:
    """Return a number in plain text, for each decimal mark with which a text is one.

    >>> readings("1.440,50"), readings("1,440")
    ({',': '1440.50'}, {'.': '1440', ',': '1.440'})
    """
    fitting = (decimal for decimal, pattern in _PATTERNS.items() if pattern.fullmatch(text))
    return {decimal: text.translate(_TO_PLAIN[decimal]) for decimal in fitting}


def as_plain(text: str, spelling: str | None = None) -> str:
    """Rewrite a number as `float` reads it. Text that is none, or could be two, is unchanged.

    A point alone is decimal, unless the spelling has points between thousands.

    >>> as_plain("139,12"), as_plain("1,440"), as_plain("1,440", POINT), as_plain("1.440", COMMA)
    ('139.12', '1,440', '1440', '1.440')
    """
    plain = readings(text)
    if len(set(plain.values())) == 1:
        return plain.popitem()[1]
    if spelling is None or ("." in text and spelling != POINTS_AND_COMMA):
        return text
    return plain.get(DECIMAL_MARKS[spelling] or "", text)
