"""The Scorecard learner: its terms, the filters that give them points, and the search for them."""
