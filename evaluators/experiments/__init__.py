"""Studies: learners by streams by seeds, described in a TOML file."""
