"""The percent signs and currencies that stand beside numbers."""

import re

CURRENCY = (
    r"(?:[A-Z]{0,3}[$£¤¥֏฿\u20a0-\u20c0﷼円元원]|R(?=\s)|kr|Kr|zł|Kč|Ft|lei|лв|\u0440\u0443\u0431|грн|Rs|Rp|RM|Fr|TL"
    r"|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB"
    r"|UAH|TRY|ZAR|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|VND|AED|SAR|ILS|EGP|NGN|KES|PKR|ARS|CLP|COP)\.?"
)
_MARKED = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{CURRENCY})\s*+(?P<after_it>[-+]?\d.*)"
    rf"|(?P<before_it>[-+]?\.?\d.*?)\s*+(?P<after>%|{CURRENCY})"
)
_LONGEST = 60


def split_mark(text: str) -> tuple[str, str]:
    """Return a cell's mark, which may be empty, and the rest of it.

    >>> split_mark("8.09%"), split_mark("-$1,200"), split_mark("170 kr"), split_mark("3")
    (('%', '8.09'), ('$', '-1,200'), ('kr', '170'), ('', '3'))
    """
    if len(text := text.strip()) > _LONGEST or not (found := _MARKED.fullmatch(text)):
        return "", text
    if found["after"]:
        return found["after"], found["before_it"]
    return found["before"], found["sign"] + found["after_it"]
