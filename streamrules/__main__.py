"""`python -m streamrules`."""

from streamrules.cli.app import main

if __name__ == "__main__":
    raise SystemExit(main())
