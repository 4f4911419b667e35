"""Programs that are measured as whole processes. Each imports only what it needs."""
