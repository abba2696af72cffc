"""Results as files to send: an HTML report, whole or redacted, and a Markdown summary."""
