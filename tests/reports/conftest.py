from projects import project, verify  # noqa: F401
from standins.lab import lab  # noqa: F401
