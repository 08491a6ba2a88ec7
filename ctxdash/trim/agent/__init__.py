"""The parts of the `agent` strategy: what it keeps of old steps, when it cuts, and what it says."""
