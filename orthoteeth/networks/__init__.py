"""What every model shares: its file format and the device that it runs on."""
