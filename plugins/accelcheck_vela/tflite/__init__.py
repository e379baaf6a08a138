"""Writes TFLite models: single operators, random networks and the built-in ones."""
