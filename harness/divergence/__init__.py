"""The search for where two runs' results part. Storing its record must not load numpy."""
