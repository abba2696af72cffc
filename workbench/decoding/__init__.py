"""The reference decoder, which can obey any `Settings`. Read it in this order:

    transcription   a recording, window by window
    chunking        where the windows are cut, and their features
    prompts         what the decoder is told first
    request         one decode of one window, and its answer
    model           the network
    rules           what is done to the logits
    search          how a token is picked
    fallback        when a window is decoded again
    segments        from tokens to timed text
    reference       the main loop, and the loaded model that runs it

`@varies_with` marks a function that some runtime does its own way; see `dialects`. Only `model`,
`precision`, `forcing` and `reference` need torch.
"""
