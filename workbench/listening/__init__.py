"""Hears a recording again, so that a text can be held against it.

`listener` cuts the levelled audio at its pauses and decodes the pieces. `checking` decides which
pieces to hear, and hears again where the text or the sound raises a doubt.
"""
