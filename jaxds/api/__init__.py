"""What users call and hold: `fit`, `Result` and `Model`. It joins fitting to tables and files."""
