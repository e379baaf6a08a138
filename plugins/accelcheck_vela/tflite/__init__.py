"""TFLite models: reading, writing, and running them in LiteRT."""
