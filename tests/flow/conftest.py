from projects import project, verify  # noqa: F401
