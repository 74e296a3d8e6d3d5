"""The Scorecard learner, with a module for each stage that docs/scorecard.md describes."""
