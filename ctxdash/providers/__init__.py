"""What providers count and charge, and our own calls to them."""
