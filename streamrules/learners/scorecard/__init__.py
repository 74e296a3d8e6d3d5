"""The Scorecard learner. docs/scorecard.md names the module of each stage."""
