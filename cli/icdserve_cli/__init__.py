"""The icdserve command: arguments and printing."""
