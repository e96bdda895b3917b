"""The probes on which a term lost at either end of a sum breaks the bound."""
