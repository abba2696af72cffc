"""Work that decodes many times."""
