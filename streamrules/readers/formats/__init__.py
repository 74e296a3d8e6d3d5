"""One module per file format. Each provides a `Table`."""
