"""The vela plugin."""
