"""The devices that the short forms of an Artifact stand for."""
