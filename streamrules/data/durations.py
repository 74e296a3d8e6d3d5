from streamrules.data.times import UNITS as UNITS
from streamrules.data.times import exact as exact
from streamrules.data.times import rows_or_duration as rows_or_duration
from streamrules.data.times import spelled as spelled
