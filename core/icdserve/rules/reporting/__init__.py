"""Apply the guidelines that depend on the patient, and fill in the fields of a claim."""
