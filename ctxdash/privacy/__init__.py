"""Keeps secrets and personal details out of what is stored or summarised."""
