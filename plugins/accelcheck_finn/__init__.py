"""The finn plugin."""
