"""The site file, requests, and the parsing of what people type."""
