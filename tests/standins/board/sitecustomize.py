"""Only here does anything but a board pass for one."""

import platform

platform.machine = lambda: "armv7l"
