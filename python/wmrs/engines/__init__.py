"""Steps for other frameworks' pipelines."""
