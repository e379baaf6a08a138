"""The hls4ml plugin."""
