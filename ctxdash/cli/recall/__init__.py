"""The parts of the `recall` command."""
