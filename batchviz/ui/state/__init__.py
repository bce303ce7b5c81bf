"""What one visitor looks at, and who else is here."""
