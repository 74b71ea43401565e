"""Two records of one patient: predicted teeth against a CBCT, true roots and bone, and movement between scans."""
