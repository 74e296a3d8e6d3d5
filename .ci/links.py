"""Makes a link of each page of the manual that a docstring names, for the API reference."""

import re
from pathlib import Path
from typing import Any

import griffe

PAGE = re.compile(r"docs/([\w-]+\.md)")
MANUAL = Path(__file__).parents[1] / "docs"


def _link(match: re.Match[str]) -> str:
    title = (MANUAL / match[1]).read_text("utf-8").partition("\n")[0].removeprefix("# ")
    return f'["{title}"](../{match[1]})'


class Links(griffe.Extension):
    """Rewrites each docstring as it is loaded."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = PAGE.sub(_link, obj.docstring.value)
