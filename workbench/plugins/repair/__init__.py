"""`repair`: a transcript with its faults mended, and nothing else touched.

`mending` turns findings into edits, `draft` applies them to the text, `style` makes new words look
like the rest, and `writing` puts the result back into the user's own file.
"""
