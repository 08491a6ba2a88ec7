"""Models, migrations and queries."""
