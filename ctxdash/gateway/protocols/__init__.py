"""The APIs that the gateway speaks. To add one, subclass `Protocol` and route it in urls.py."""
