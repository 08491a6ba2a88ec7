"""HTTP for programs: ingest and reads."""
