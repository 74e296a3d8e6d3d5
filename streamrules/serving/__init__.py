"""A model in service: waiting rows, the journal and monitoring, behind JSON Lines or HTTP."""
