"""Studies: learners by streams by seeds, described in a TOML file. See docs/experiments.md.

`runner.experiment` takes three steps.

1. `plan` reads the file into cells: each has one learner, stream and seed. `grids` multiplies the
   entries, `blueprints` say how to make each anew, and `rehearsal` tries them on a few rows.
2. Each `cell` that is not done yet is run, here or on a `cluster`. It is known by a fingerprint of
   its settings, data and code, from `provenance`.
3. A `study` holds the cells' records. It `ranks` the learners, has tables from `presentation` and
   `figures`, and `outputs` writes those to files.
"""
