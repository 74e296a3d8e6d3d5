"""`streamrules list`."""

import inspect
import typing

from streamrules.core import plugins


def catalogue() -> None:
    """Name the installed learners, generators and evaluators."""
    for kind in typing.get_args(plugins.Kind):
        print(f"{kind.capitalize()}s")
        for name in plugins.registered(kind):
            print(f"  {name:<15} {_summary(kind, name)}")
    print("River's own are named like river:tree.HoeffdingTreeClassifier and river:Phishing.")


def _summary(kind: plugins.Kind, name: str) -> str:
    try:
        plugin = plugins.find(kind, name)
    except (ImportError, AttributeError) as error:  # One broken plugin must not hide the rest.
        return f"(cannot be loaded: {error})"
    return (inspect.getdoc(plugin) or "").partition("\n")[0]
