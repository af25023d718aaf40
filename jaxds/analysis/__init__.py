"""What is worked out from a result: influence, intervals, explanations, diagnoses and plans."""
