"""A card as a committee reads it: by feature, in whole points, with reasons and plots."""
