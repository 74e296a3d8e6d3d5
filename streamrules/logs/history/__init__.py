"""History: what each customer, shop or other key did before a row. See docs/history.md.

Times are whole microseconds here, as they are in the SQL, so that the two agree on every tie.
"""
