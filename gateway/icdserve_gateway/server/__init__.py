"""Run the processes of `icdserve serve`: a supervisor and its workers."""
