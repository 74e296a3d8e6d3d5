"""What `run` prints, which is in `streams`."""

from streamrules.cli.streams import print_results as print_results
