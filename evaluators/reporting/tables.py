"""Tables of measures as text and as HTML."""

import pandas as pd


def format_table(table: pd.DataFrame) -> str:
    lines = _as_text(table).to_string().splitlines()
    return "\n".join(line.rstrip() for line in lines)


def html_table(table: pd.DataFrame) -> str:
    return _as_text(table).to_html(border=0)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    formats = {"cost": ",.1f", "rules": ",.0f", "seconds": ".2f"}
    columns = {
        name: ["" if pd.isna(v) else format(v, formats.get(str(name), ".4f")) for v in values]
        for name, values in table.dropna(axis="columns", how="all").items()
    }
    return pd.DataFrame(columns, table.index.rename(None))
