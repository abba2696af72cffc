"""Pure functions of traces and text. Nothing here loads a model."""
