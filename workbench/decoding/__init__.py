"""The reference decoder, which can obey any `Settings`. Only `model` and `reference` need torch.

Read in this order: `model`, `rules`, `search`, `fallback`, `transcription`, `reference`.
`closing` and `decoders` hold another way to search and to end a window, behind their own settings.
"""
