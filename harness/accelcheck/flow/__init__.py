"""The one flow: a bench compiles a model to a build, runs frames on its device, and judges what was observed."""
