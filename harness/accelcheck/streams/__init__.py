"""Stream graphs: what a hardware backend returns, and how one becomes RTL."""
