"""Studies: learners by streams by seeds, described in a TOML file. See docs/experiments.md.

`runner.experiment` takes three steps.

1. `plan` reads the file into cells, and tries them on a few rows. Each has a seed, and the
   `blueprints` of one learner and one stream.
2. Each `cell` that is not done yet is run, here or on a `cluster`. It is known by a fingerprint of
   its settings, data and code, from `provenance`.
3. A `study` holds the cells' records. It `ranks` the learners, has tables from `presentation`,
   and figures and files from `outputs`.
"""
