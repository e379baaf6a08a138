"""Stand-ins for Vivado and for boards, and the real servers that the tests start around them."""
