"""Running ops and graphs on numpy."""
