"""Decodes and verifies the command streams of Ethos-U55 and Ethos-U65, with none of Vela's code."""
