"""How an option is declared, and where its value comes from: flags, variables and settings."""
