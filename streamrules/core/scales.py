"""Where pickles of release 1 look for `Scale`."""

from streamrules.core.ordinal.scales import Scale as Scale
