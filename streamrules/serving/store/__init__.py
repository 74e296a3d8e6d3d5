"""The store: one SQLite file with a service's decisions, outcomes, versions and audit trail."""
