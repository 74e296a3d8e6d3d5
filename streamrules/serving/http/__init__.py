"""The HTTP front of a service, which `streamrules serve` runs. It needs the extra `serve`."""
