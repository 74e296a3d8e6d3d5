"""What all learners share: encoding, the learner and stream bases, model files, plugins."""
