"""Steps that turn what an earlier release stored into today's form.

Nothing imports this package until it meets an old file or pickle.
"""
