"""Joined into `export.sql.inputs`."""

from streamrules.rules.export.sql.inputs import Steps as Steps
