"""HTTP for people: the pages and the admin."""
