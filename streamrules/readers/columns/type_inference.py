from streamrules.readers.columns.checks import (
    warn_of_feature,
    warn_of_kept_blanks,
    warn_of_lookalikes,
    warn_of_measured_target,
)

__all__ = [
    "warn_of_feature",
    "warn_of_kept_blanks",
    "warn_of_lookalikes",
    "warn_of_measured_target",
]
