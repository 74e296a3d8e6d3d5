"""A model in service: one engine, with its store and monitor, behind JSON Lines or HTTP."""
