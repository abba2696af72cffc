"""The speed tricks. None changes a token, so a reader of `decoding` can pass them over.

`linear` packs weights, `lookahead` feeds several steps at once, and `memory` caches arrays and
keeps a long run's heap flat. Each has a plain path where its operator or library is missing.
"""
