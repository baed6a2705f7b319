"""Guidelines that complete one code: its type, side, trimester and seventh character."""
