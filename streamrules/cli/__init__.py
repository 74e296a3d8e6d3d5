"""The command line.

Each command imports the library inside its function, so that help is instant.
"""
