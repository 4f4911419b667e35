"""Tables as text and HTML, and findings in words."""
