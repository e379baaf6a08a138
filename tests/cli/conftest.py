from projects import verify  # noqa: F401
