"""Joined into `combinations`."""

from streamrules.rules.combinations import check_card as check_card
