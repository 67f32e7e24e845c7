"""Read what users write: text, YAML, schemas, tables and Office files."""
