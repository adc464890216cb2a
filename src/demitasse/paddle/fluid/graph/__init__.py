"""Programs as they are built: variables, operators, and the table that says what each operator computes."""
