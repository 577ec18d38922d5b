"""Text tables: a data table, a square matrix, or one triangle with an optional size line."""
