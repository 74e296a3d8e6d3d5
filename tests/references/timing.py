"""When one label is due, and what it then is, straight from the definition."""


def outcome(asked, known, label, delay, otherwise=None):
    """Return (due, label), or (None, None) if none ever is. A `known` of None never comes."""
    deadline = asked + delay
    if otherwise is not None:
        in_time = known is not None and known <= deadline
        return deadline, label if in_time else otherwise
    if known is None:
        return None, None
    return (known if known > deadline else deadline), label
