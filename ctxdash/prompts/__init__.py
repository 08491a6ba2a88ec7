"""What a prompt holds: its messages and tools, and their sizes."""
