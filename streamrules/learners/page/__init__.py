"""A card on one page: ranges and groups in whole points. docs/page.md sets out the method."""
