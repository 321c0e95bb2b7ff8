"""The pages. Each is a function from a `Visit` to a response, and `app.py` gives it its route."""
