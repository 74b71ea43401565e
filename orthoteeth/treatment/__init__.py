"""From a setup to treatment: gingiva, attachments, printable models and progress."""
