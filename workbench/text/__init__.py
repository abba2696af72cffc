"""Text alone, in any script: its words, its repeats, and its errors against a reference."""
