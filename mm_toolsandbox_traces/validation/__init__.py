"""Find every problem of a source at once: in its records, between its files, and in its images."""
