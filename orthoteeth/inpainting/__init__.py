"""Root reconstruction from scanned crowns and panoramic outlines (ToothInpaintor)."""
