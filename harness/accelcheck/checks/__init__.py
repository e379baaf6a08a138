"""Turns measurements into checks, in words that name the cause."""
