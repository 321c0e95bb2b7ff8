"""The one way in. Every front goes through the client."""
