"""What the product does, shared by its pages, API and commands."""
