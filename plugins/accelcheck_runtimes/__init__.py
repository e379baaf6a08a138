"""The runtimes plugin."""
