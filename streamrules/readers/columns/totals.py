from streamrules.readers.columns.checks import TotalsCheck as Totals

__all__ = ["Totals"]
