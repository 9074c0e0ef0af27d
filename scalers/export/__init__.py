"""A fit in other forms: SQL and HTML."""
