"""The results of evaluating one learner, or several, on a stream."""
