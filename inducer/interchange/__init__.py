"""Import and export rules, and verify an export against its model."""
