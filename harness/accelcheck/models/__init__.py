"""Models: loading them, the built-in ones, and their input frames."""
