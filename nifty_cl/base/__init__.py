"""Settings, logging, dtypes, random streams and threads."""
