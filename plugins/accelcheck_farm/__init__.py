"""Spreads cases over hosts with pytest-xdist."""
