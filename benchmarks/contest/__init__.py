"""The parts of against_moa.py."""
