"""Authenticate, admit and audit requests, for both transports."""
